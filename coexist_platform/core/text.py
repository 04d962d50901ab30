"""Text files as editors and shells really save them."""

import codecs


def decode_text(data: bytes, fallback: str | None = None) -> str:
    """Honour a byte-order mark. Bytes that are not UTF-8 use the fallback, or stay escaped."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        text = data.decode("utf-16")
    else:
        try:
            text = data.decode("utf-8-sig", "strict" if fallback else "surrogateescape")
        except UnicodeDecodeError:
            text = data.decode(fallback or "utf-8")
    return text.replace("\r\n", "\n").replace("\r", "\n")
