"""Text files as editors, shells and spreadsheets save them."""

import io
import logging
import re
from typing import IO

from bs4.dammit import EncodingDetector, UnicodeDammit

_CODE_FENCE = re.compile(r"(?m)^```\w*$")

# It warns of every empty file.
logging.getLogger("bs4.dammit").disabled = True


def decode_text(data: bytes) -> str:
    """By its byte-order mark, or as UTF-8, or as Windows-1252."""
    text = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252", "latin-1"]).unicode_markup
    return io.StringIO(text, newline=None).read()


def open_text(file: IO[bytes], encoding: str, errors: str, newline: str | None) -> io.TextIOWrapper:
    """For a file of any size. A byte-order mark overrules `encoding`."""
    rest, marked = EncodingDetector.strip_byte_order_mark(head := file.read(4))
    file.seek(len(head) - len(rest))
    return io.TextIOWrapper(file, marked or encoding, errors, newline)


def without_code_fences(text: str) -> str:
    """Text that was copied from a chat or a wiki often has them. Lines keep their numbers."""
    return _CODE_FENCE.sub("", text)
