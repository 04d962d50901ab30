"""Damaged log files and HFiles give a ValueError, within bounds on work and memory."""

import random
import tarfile
from pathlib import Path

import pytest

from coexist_platform.table.hudi.hfile import hfile_entries, hfile_schema
from coexist_platform.table.hudi.log_blocks import BlockType, avro_record, blocks
from tests.support.fuzzing import bounded, damaged

STORED = Path(__file__).parents[2] / "release" / "projects" / "0.1.0.tar.gz"
STORED_HFILE = Path(__file__).parents[2] / "data" / "record_index.hfile"


def read_log(path):
    for block in blocks(path):
        if block.type is BlockType.DELETE:
            yield from block.deleted_keys()
        elif block.type is BlockType.AVRO:
            yield from block.records()


def read_hfile(path):
    schema = hfile_schema(data := path.read_bytes())
    return (avro_record(record, schema) for _, record in hfile_entries(data))


def logs():
    with tarfile.open(STORED) as files:
        found = [
            one
            for one in files
            if ".log." in one.name
            and one.isfile()
            and not one.name.endswith(".crc")
            and ".hoodie" not in one.name
        ]
        return [files.extractfile(one).read() for one in found]


@pytest.mark.parametrize(
    ("read", "samples", "tail"),
    [(read_log, logs, 0), (read_hfile, lambda: [STORED_HFILE.read_bytes()], 4096)],
)
def test_damage_is_refused_with_a_value_error(tmp_path, read, samples, tail):
    dice, path, refused, sound = random.Random(1), tmp_path / "file", 0, samples()
    for data in sound:
        path.write_bytes(data)
        assert list(read(path))
    for _ in range(150):
        end = len(data := dice.choice(sound)) - tail
        path.write_bytes(damaged(dice, data[:end]) + data[end:])
        with bounded():
            try:
                list(read(path))
            except ValueError:
                refused += 1
    assert refused > 50


@pytest.mark.parametrize(
    ("runaway", "complaint"),
    [(lambda: [abs(n) for n in range(10**6)], "steps"), (lambda: bytearray(10**8), "memory")],
)
def test_the_bounds_catch_a_runaway(runaway, complaint):
    with pytest.raises(AssertionError, match=complaint), bounded():
        runaway()
