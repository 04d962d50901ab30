"""A short seed of `make differential`."""

from tests.differential.run import Run
from tests.support.mysql import MARIADBD, MYSQLD

KINDS = ["postgresql", *["mariadb"] * bool(MARIADBD), *["mysql"] * bool(MYSQLD)]


def test_the_register_and_a_replica_equal_each_database(servers, spark, tmp_path):
    with Run(servers, spark, tmp_path, KINDS, seed=1) as run:
        run.go(statements=800, rounds=1, kills=1)
        assert run.differences() == []

        for copy in run.copies:
            copy.stop()
        for database in run.databases:
            database.execute("UPDATE wide SET amount = 0.01 WHERE id = -1")
            database.execute("DELETE FROM items WHERE id = -1")
        planted = {difference.partition(": ")[2] for difference in run.differences()}
        assert planted == {"(-1, None) has amount = None, and not '0.01'", "(-1, 1) is extra"}
        assert len(run.differences()) == 2 * 2 * len(run.copies)
