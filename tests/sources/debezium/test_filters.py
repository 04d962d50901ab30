import pytest

from coexist_platform.project.table_source import TableSource
from coexist_platform.sources.debezium import filters

WANTED = {"public.users": ["password"], "public.a,b": []}


def test_what_is_approved_is_added_to_the_lists_and_nothing_is_taken_from_them():
    settings = filters.with_wanted({filters.TABLES: r"public\.(users|theirs)"}, WANTED, only=False)
    assert settings == {
        filters.TABLES: r"public\.(users|theirs),public\.a\x{2c}b",
        filters.SKIPPED_COLUMNS: r"public\.users\.password",
    }
    assert filters.with_wanted(settings, WANTED, only=False) == settings


@pytest.mark.parametrize("only", [True, False])
def test_a_connector_without_a_list_keeps_every_table_unless_it_is_told(only):
    settings = filters.with_wanted({}, WANTED, only=only)
    assert filters.sends_table(settings, "public.a,b")
    assert filters.sends_table(settings, "public.other") != only


def test_a_column_that_one_file_wants_is_sent():
    sources = [TableSource(topic="erp.public.t", exclude=names) for names in (["a", "b"], ["b"])]
    assert filters.wanted_by(sources) == {"public.t": ["b"]}
