import random

import pyarrow as pa
import pytest

from coexist_platform.table.hudi import buckets
from coexist_platform.table.hudi.file_groups import GroupId
from tests.support.histories import KEYS


def java_hash(text):
    value, units = 0, text.encode("utf-16-be")
    for start in range(0, len(units), 2):
        value = (31 * value + int.from_bytes(units[start : start + 2])) % 2**32
    return value


def test_the_reference_is_javas():
    assert [java_hash(text) for text in ("hello", "Aa", "BB")] == [99162322, 2112, 2112]


@pytest.mark.parametrize("letters", ["ab01", "aå東😀\0"])
def test_a_hash_is_javas_however_the_keys_are_sliced(letters, monkeypatch):
    dice = random.Random(1)
    keys = [*KEYS, *("".join(dice.choices(letters, k=dice.randrange(12))) for _ in range(200))]
    monkeypatch.setattr(buckets, "_KEYS_AT_ONCE", 7)
    chunks = pa.chunked_array([keys[:50], [], keys[50:]], pa.string())[3:]
    assert buckets.key_hashes(chunks).tolist() == [java_hash(key) for key in keys[3:]]


@pytest.mark.parametrize("stranger", ["f47ac10b-0", "00000001-b"])
def test_a_file_group_that_is_no_buckets_own_is_noticed(stranger):
    ours = [GroupId("", "00000001-a"), GroupId("p", "00000001-b")]
    assert buckets.by_bucket(ours).keys() == {("", 1), ("p", 1)}
    assert buckets.by_bucket([*ours, GroupId("", stranger)]) is None
