"""The tests' own judges, each with the fault that it is there to catch."""

import gzip

import pyarrow as pa
import pytest

from tests.support.engines import assert_same_rows, paths_holding

ROWS = pa.table(
    {"id": range(1000), "amount": [n / 4 for n in range(1000)], "text": ["x" * 500] * 1000}
)


def with_value(column, row, value):
    values = ROWS[column].to_pylist()
    values[row] = value
    return ROWS.set_column(ROWS.column_names.index(column), column, pa.array(values))


@pytest.mark.parametrize(
    "wrong",
    [
        with_value("amount", 500, 125.01),
        with_value("amount", 500, None),
        with_value("amount", 0, -0.0),
        with_value("text", 500, "x" * 250 + "y" + "x" * 249),
        pa.concat_tables([ROWS[:500], ROWS[501:]]),
        ROWS.cast(ROWS.schema.set(0, pa.field("id", pa.int32()))),
    ],
)
def test_one_wrong_value_among_a_thousand_rows_is_seen(wrong):
    with pytest.raises(AssertionError):
        assert_same_rows(wrong, ROWS)


def test_equal_rows_pass_though_they_hold_nan():
    assert_same_rows(*(with_value("amount", 500, float("nan")) for _ in "ab"))


def test_a_value_is_found_in_any_case_and_in_a_compressed_file(tmp_path):
    (plain := tmp_path / "plain").write_text("BLÅBÆR")
    (packed := tmp_path / "packed").write_bytes(gzip.compress("blåbær".encode() * 100))
    (tmp_path / "other").write_text("bringebær")
    assert sorted(paths_holding(tmp_path, "blåbær")) == [packed, plain]
    assert paths_holding(plain, "blåbær") == [plain]
