import csv
import io

from coexist_platform.cli.row_formats import write_csv, write_table
from coexist_platform.core.checkpoint import Column

COLUMNS = [Column(name=n, type=t, source_name=n) for n, t in [("text", "string"), ("n", "int")]]
TEXTS = ["=1+1", "@SUM(A1)", "-2+3", " =x", "+47 00 000001", 'a "b", c\nd', "", "ø"]


def as_csv(capsys, verbatim):
    write_csv(COLUMNS, [(text, -1) for text in TEXTS], verbatim=verbatim)
    return list(csv.reader(io.StringIO(capsys.readouterr().out)))[1:]


def test_text_that_a_spreadsheet_would_run_stays_text(capsys):
    guarded = [f"'{text}" for text in TEXTS[:4]] + TEXTS[4:]
    assert as_csv(capsys, verbatim=False) == [[text, "-1"] for text in guarded]


def test_verbatim_csv_changes_nothing(capsys):
    assert as_csv(capsys, verbatim=True) == [[text, "-1"] for text in TEXTS]


def test_csv_tells_null_from_empty_text(capsys):
    write_csv(COLUMNS, [(None, None), ("", 0)], verbatim=False)
    assert capsys.readouterr().out == 'text,n\n,\n"",0\n'


def test_a_row_cannot_steer_the_terminal(capsys):
    write_table(COLUMNS, [("\x1b[2J[red]\n", 1)])
    assert capsys.readouterr().out.splitlines()[1] == "\\x1b[2J[red]\\n  1"
