"""Finds leftover bytes of deleted rows in the SQLite ledger's files, which queries cannot see."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

_INTERIOR_TABLE = 5


def residue(path: Path) -> list[str]:
    """The places with leftover bytes. Only dead-letter pages ever contain row values."""
    with closing(sqlite3.connect(path, 60, isolation_level=None)) as connection:
        connection.execute("BEGIN IMMEDIATE")
        query = "SELECT rootpage FROM sqlite_master WHERE name = 'dead_letters'"
        [(root,)] = connection.execute(query)
        # Through SQLite, since closing the file ourselves would drop this process's locks on it.
        pages = _Pages(connection.serialize())
        beside = (p for p in path.parent.glob(f"{path.name}?*") if not p.name.endswith("-shm"))
        places = {
            f"{path.name}, free pages": pages.free(),
            f"{path.name}, space between the dead letters": pages.unused_in_tree(root),
            **{file.name: iter([file.read_bytes()]) for file in beside},
        }
    return [place for place, parts in places.items() if any(map(any, parts))]


class _Pages:
    def __init__(self, image: bytes) -> None:
        self._image = image
        self._size = 65_536 if (size := _number(image, 16, 2)) == 1 else size

    def free(self) -> Iterator[bytes]:
        trunk, pages = _number(self._image, 32, 4), len(self._image) // self._size
        while trunk:
            page = self._page(trunk)
            leaves = _number(page, 4, 4)
            # After its list, a trunk still has the numbers of pages that were used again.
            after = range(8 + 4 * leaves, self._size, 4)
            yield bytes(_number(page, at, 4) > pages for at in after)
            yield from (self._page(_number(page, 8 + 4 * n, 4)) for n in range(leaves))
            trunk = _number(page, 0, 4)

    def unused_in_tree(self, number: int) -> Iterator[bytes]:
        page = self._page(number)
        is_interior = page[0] == _INTERIOR_TABLE
        start, cells = 12 if is_interior else 8, _number(page, 3, 2)
        if is_interior:
            for at in (*(_number(page, start + 2 * n, 2) for n in range(cells)), 8):
                yield from self.unused_in_tree(_number(page, at, 4))
            return
        yield page[start + 2 * cells : _number(page, 5, 2) or self._size]
        block = _number(page, 1, 2)
        while block:
            yield page[block + 4 : block + _number(page, block + 2, 2)]
            block = _number(page, block, 2)

    def _page(self, number: int) -> bytes:
        return self._image[(number - 1) * self._size : number * self._size]


def _number(data: bytes, at: int, width: int) -> int:
    return int.from_bytes(data[at : at + width], "big")
