import pytest

from coexist_platform import UsageError
from coexist_platform.cli.where import parse_test


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        (" amount >= -1.5 ", ("amount", ">=", "-1.5")),
        ("Order No!=7", ("Order No", "!=", "7")),
        ("name<>a=b", ("name", "!=", "a=b")),
        ("name = 'this and null'", ("name", "=", "this and null")),
        ("name=O'Hara", ("name", "=", "O'Hara")),
        ("name=", ("name", "=", "")),
        ("email IS NOT NULL", ("email", "!=", None)),
    ],
)
def test_a_test_is_read_as_it_was_meant(written, meant):
    assert parse_test(written) == meant


@pytest.mark.parametrize("written", ["a", "a=null", "a=>1", "a=1 and b=2", "a='1' OR b='2'", "=1"])
def test_what_would_silently_match_nothing_is_refused(written):
    with pytest.raises(UsageError):
        parse_test(written)
