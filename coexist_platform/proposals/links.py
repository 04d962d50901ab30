"""Which tables refer to which: by foreign keys, or else by the names of their columns."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from coexist_platform.core.words import ID_WORDS, folded, names_for_id, noun, words
from coexist_platform.proposals.evidence import Evidence
from coexist_platform.proposals.nouns import role_of

_STAMP = re.compile(r"^(last)?(creat|writ|updat|modif|chang|opprett|endret|erstell|geandert)")
_HISTORIES = ("history", "hist", "historikk", "aud", "audit", "log", "archive", "version")
_FEWEST_STAMPED, _SHARE_STAMPED = 5, 1 / 4


@dataclass(frozen=True)
class Link:
    by: tuple[str, ...]
    """In the order of the other table's key."""
    table: str
    is_declared: bool
    is_plain: bool
    """The column is named after the other table, like `customer_id` and unlike `approved_by`."""
    is_in_key: bool
    is_required: bool
    is_named_after: bool
    """Its table's name starts with the other's, as `order_lines` does with `orders`."""


def find_links(tables: Mapping[str, Evidence]) -> dict[str, list[Link]]:
    """Without the columns that most tables have to say who wrote a row, such as `write_uid`."""
    finder = _Finder(tables)
    links = {name: list(finder.links_from(table)) for name, table in tables.items()}
    uses = Counter((link.by, link.table) for its in links.values() for link in its)
    often = max(_FEWEST_STAMPED, _SHARE_STAMPED * len(tables))
    stamps = {use for use, n in uses.items() if n >= often and _STAMP.match(folded(use[0][0]))}
    return {n: [k for k in its if (k.by, k.table) not in stamps] for n, its in links.items()}


def find_histories(tables: Mapping[str, Evidence]) -> dict[str, str]:
    """Each table that keeps the past versions of another's rows, with that other."""
    names = {(t.table.schema, noun(t.table.name)): name for name, t in tables.items()}
    found = {}
    for name, table in tables.items():
        *stem, last = noun(table.table.name).split("_")
        if last in _HISTORIES and (base := names.get((table.table.schema, noun("_".join(stem))))):
            key, columns = tables[base].key.columns, tables[base].columns.keys()
            is_alike = 2 * len(columns & table.columns.keys()) > len(columns)
            if key and is_alike and key != table.key.columns and table.columns.keys() >= set(key):
                found[name] = base
    return found


class _Finder:
    def __init__(self, tables: Mapping[str, Evidence]) -> None:
        self._tables = {
            name: table
            for name, table in tables.items()
            if table.key.columns and "other" not in map(table.columns.get, table.key.columns)
        }
        self._names = {table.table: name for name, table in self._tables.items()}
        self._by_column: dict[str, list[str]] = defaultdict(list)
        self._by_key: dict[str, dict[frozenset[str], str]] = defaultdict(dict)
        # Of several tables with one key, the widest is the one that the others describe.
        for name, table in sorted(self._tables.items(), key=lambda item: len(item[1].columns)):
            key = table.key.columns
            for column in _names_for_key(table) if len(key) == 1 else ():
                self._by_column[column].append(name)
            if role_of(key[-1]) or role_of(re.sub(r"(?i)(nr|no|id)$", "", key[-1])):
                self._by_key[key[-1]][frozenset(key)] = name

    def links_from(self, table: Evidence) -> Iterator[Link]:
        for (name, by), is_declared in sorted(dict(self._references(table)).items()):
            other = self._tables[name]
            yield Link(
                by,
                name,
                is_declared,
                is_plain=any(_is_plain(column, other) for column in by),
                is_in_key=set(by) <= set(table.key.columns),
                is_required=set(by) <= table.required,
                is_named_after=other is not table and _is_named_after(table, other),
            )

    def _references(self, table: Evidence) -> Iterator[tuple[tuple[str, tuple[str, ...]], bool]]:
        declared = {column for foreign in table.foreign_keys for column in foreign.columns}
        for column in (column for column in table.columns if column not in declared):
            named = [(name, (column,)) for name in self._by_column.get(folded(column), ())]
            keyed = (
                (name, self._tables[name].key.columns)
                for key, name in self._by_key.get(column, {}).items()
                if key <= table.columns.keys()
            )
            for name, by in named or sorted(keyed, key=lambda found: len(found[1]))[:1]:
                other = self._tables[name]
                is_alike = table.columns[column] == other.columns[other.key.columns[-1]]
                if is_alike and other is not table and other.table.schema == table.table.schema:
                    yield (name, by), False
        for foreign in table.foreign_keys:
            name = self._names.get(foreign.table, "")
            key = self._tables[name].key.columns if name else ()
            if set(foreign.referred) == set(key) and table.columns.keys() >= set(foreign.columns):
                ours = dict(zip(foreign.referred, foreign.columns, strict=True))
                yield (name, tuple(ours[column] for column in key)), True


def _is_plain(column: str, other: Evidence) -> bool:
    """A module's prefix is left out of such a name: `invoice` refers to `sales_invoice`."""
    if folded(column) in names_for_id(other.table.name) | _names_for_key(other):
        return True
    said = "_".join(word for word in words(column) if word not in (*ID_WORDS, "fk"))
    is_customer = "_" not in said and role_of(said) == role_of(other.table.name) == "customer"
    is_its_key = column in other.key.columns and role_of(said)
    return bool(said and (is_customer or is_its_key or noun(other.table.name).endswith(f"_{said}")))


def _is_named_after(table: Evidence, other: Evidence) -> bool:
    """A module's main table repeats its prefix, so `sale_line` is named after `sale_sale`."""
    stem = "_".join(dict.fromkeys(noun(other.table.name).split("_")))
    return noun(table.table.name).startswith(stem)


def _names_for_key(table: Evidence) -> set[str]:
    """Likely names for a column that refers to this table, such as `customer_id` or `kundenr`."""
    row = noun(table.table.name).replace("_", "")
    keys = (folded(column) for column in table.key.columns)
    return {key if key.startswith(row) else row + key for key in keys}
