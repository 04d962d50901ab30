"""Each database's column types, with extreme values: as SQL, and as the register must show them."""

import base64
import hashlib
from typing import NamedTuple


class Kind(NamedTuple):
    sql: str
    values: dict


def _binary(data):
    return base64.b64encode(data).decode()


def _same(*values):
    return {str(value): value for value in values}


def _quoted(*texts):
    return {"'" + text.replace("'", "''") + "'": text for text in texts}


def _noise(seed, size):
    """It does not compress, so a database stores it out of line."""
    return hashlib.shake_128(seed.encode()).digest(size)


_TEXTS = _quoted("", " ", "blåbær 数量 🙂", 'it\'s "so"\n\t%', "null")
_LARGE_TEXTS = _quoted("short", *(_noise(seed, 3000).hex() for seed in "ab"))
_BYTES = (b"", b"\0\xff", b"A")
_LARGE_BYTES = (b"\1", _noise("c", 5000), _noise("d", 5000))
_DATES = _quoted("1000-01-01", "1969-12-31", "2024-02-29", "9999-12-31")
_LOCAL_TIMES = {
    "'1000-01-01 00:00:00'": "1000-01-01T00:00:00",
    "'1969-12-31 23:59:59.999999'": "1969-12-31T23:59:59.999999",
    "'9999-12-31 23:59:59.999999'": "9999-12-31T23:59:59.999999",
}
_WIDE = "9" * 28 + "." + "9" * 10
_MANY = [int.from_bytes(_noise(str(n), 3)) for n in range(1500)]

POSTGRESQL = {
    "small": Kind("smallint", _same(-(2**15), 2**15 - 1)),
    "whole": Kind("integer", _same(-(2**31), 0, 2**31 - 1)),
    "big": Kind("bigint", _same(-(2**63), 2**63 - 1)),
    "single": Kind(
        "real",
        {"'3.4028235e38'": 3.4028235e38, "'1e-45'": 1e-45, **_quoted("NaN", "-Infinity")},
    ),
    "twice": Kind(
        "double precision",
        {"'1.7976931348623157e308'": 1.7976931348623157e308, "'5e-324'": 5e-324, "0.1": 0.1}
        | _quoted("NaN", "Infinity"),
    ),
    "amount": Kind("numeric(12, 2)", _quoted("-9999999999.99", "0.00", "0.01")),
    "wide": Kind("numeric(38, 10)", _quoted(_WIDE, f"-{_WIDE}", "0.0000000001")),
    "free": Kind("numeric", _quoted("1.500", "0." + "0" * 99 + "1", "9" * 200)),
    "special": Kind("numeric", _quoted("NaN", "Infinity", "-Infinity", "1.5")),
    "price": Kind("price", _quoted("-0.001", "99999.999")),
    "cash": Kind("money", _quoted("-92233720368547758.08", "0.01")),
    "flag": Kind("boolean", {"true": True, "false": False}),
    "words": Kind("text", _TEXTS),
    "bounded": Kind("varchar(20)", _TEXTS),
    "padded": Kind("char(3)", {"'a'": "a  ", "'æøå'": "æøå"}),
    "raw": Kind("bytea", {f"'\\x{data.hex()}'": _binary(data) for data in _BYTES}),
    "guid": Kind("uuid", _quoted("00000000-0000-0000-0000-000000000000")),
    "document": Kind("json", _quoted('{"b":1,  "a": [1e400]}', "null")),
    "indexed": Kind("jsonb", _quoted('{"a": [1.10, "ø"]}', "[]")),
    "day": Kind(
        "date",
        _DATES | _quoted("0001-01-01") | {"'infinity'": "9999-12-31", "'-infinity'": "0001-01-01"},
    ),
    "clock": Kind("time", _quoted("00:00:00", "23:59:59.999999", "24:00:00")),
    "zoned": Kind("timetz", {"'12:00:00+02'": "10:00:00Z"}),
    "local": Kind("timestamp", _LOCAL_TIMES | {"'infinity'": "9999-12-31T23:59:59.999999"}),
    "instant": Kind(
        "timestamptz",
        {
            "'2024-03-31 03:00:00.000001+02'": "2024-03-31T01:00:00.000001+00:00",
            "'9999-12-31 23:59:59+00'": "9999-12-31T23:59:59+00:00",
            "'-infinity'": "0001-01-01T00:00:00+00:00",
        },
    ),
    "span": Kind("interval", {"'1 year 2 mons -3 days 4:05:06.78'": "P1Y2M-3DT4H5M6.78S"}),
    "bits": Kind("bit(12)", {"B'100000000001'": _binary(b"\1\x08")}),
    "host": Kind("inet", _quoted("::1", "10.1.2.3/8")),
    "card": Kind("macaddr", _quoted("08:00:2b:01:02:03")),
    "mood": Kind("mood", _quoted("sur", "blå")),
    "between_": Kind("int4range", _quoted("[1,5)", "empty")),
    "numbers": Kind("integer[]", {"'{}'": [], "'{1,NULL,-2147483648}'": [1, None, -(2**31)]}),
    "names": Kind("text[]", {"""'{"a,b",NULL,""}'""": ["a,b", None, ""]}),
    "amounts": Kind(
        "numeric(12, 2)[]",
        {"'{1.50,NULL}'": ["1.50", None], f"ARRAY{_MANY}": [f"{n}.00" for n in _MANY]},
    ),
}
POSTGRESQL_LARGE = {
    "body": Kind("text", _LARGE_TEXTS),
    "scan": Kind("bytea", {f"'\\x{data.hex()}'": _binary(data) for data in _LARGE_BYTES}),
    "pages": Kind("integer[]", {"'{1}'": [1], f"ARRAY{_MANY}": _MANY}),
}
POSTGRESQL_TYPES = (
    "CREATE TYPE mood AS ENUM ('sur', 'blå')",
    "CREATE DOMAIN price AS numeric(8, 3)",
)

_WIDEST = "9" * 35 + "." + "9" * 30
MYSQL = {
    "tiny": Kind("tinyint", _same(-128, 127)),
    "tiny_u": Kind("tinyint unsigned", _same(0, 255)),
    "small_u": Kind("smallint unsigned", _same(2**16 - 1)),
    "medium": Kind("mediumint", _same(-(2**23), 2**23 - 1)),
    "medium_u": Kind("mediumint unsigned", _same(2**24 - 1)),
    "whole_u": Kind("int unsigned", _same(0, 2**32 - 1)),
    "big": Kind("bigint", _same(-(2**63), 2**63 - 1)),
    "big_u": Kind("bigint unsigned", _quoted("0", str(2**64 - 1))),
    "single": Kind("float", {"0.5": 0.5, "-16777216": -16777216.0}),
    "twice": Kind(
        "double", {"1.7976931348623157e308": 1.7976931348623157e308, "1e-300": 1e-300, "0.1": 0.1}
    ),
    "amount": Kind("decimal(12, 2)", _quoted("-9999999999.99", "0.00", "0.01")),
    "wide": Kind("decimal(65, 30)", _quoted(_WIDEST, f"-{_WIDEST}", "0." + "0" * 29 + "1")),
    "flag": Kind("bit(1)", {"1": True, "0": False}),
    "bits": Kind("bit(12)", {"b'100000000001'": _binary(b"\1\x08")}),
    "words": Kind("text", _TEXTS),
    "bounded": Kind("varchar(20)", _TEXTS),
    "latin": Kind("varchar(9) CHARACTER SET latin1", _quoted("blåbær")),
    "padded": Kind("char(3)", _quoted("a", "æøå")),
    "raw": Kind("varbinary(9)", {f"x'{data.hex()}'": _binary(data) for data in _BYTES}),
    "fixed": Kind("binary(4)", {"x'01'": _binary(b"\1\0\0\0"), "x'00ff00ff'": "AP8A/w=="}),
    "mood": Kind("enum('sur', 'blå')", _quoted("sur", "blå")),
    "tags": Kind("set('a', 'b', 'ø')", _quoted("", "a,ø")),
    "day": Kind("date", _DATES),
    "clock": Kind("time(6)", _quoted("-838:59:59", "838:59:59", "00:00:00.000001")),
    "local": Kind("datetime(6)", _LOCAL_TIMES),
    "instant": Kind(
        "timestamp(6) NULL",
        {
            "'1970-01-01 00:00:01'": "1970-01-01T00:00:01+00:00",
            "'2038-01-19 03:14:07.999999'": "2038-01-19T03:14:07.999999+00:00",
        },
    ),
    "year_": Kind("year", _same(1901, 2155)),
    "document": Kind("json", _quoted("[]", '"ø"', "12")),
}
MYSQL_LARGE = {
    "body": Kind("mediumtext", _LARGE_TEXTS),
    "scan": Kind("longblob", {f"x'{data.hex()}'": _binary(data) for data in _LARGE_BYTES}),
}

PLAIN = {"int": Kind("int", _same(-1, 7)), "text": Kind("text", _quoted("a", "ø"))}
