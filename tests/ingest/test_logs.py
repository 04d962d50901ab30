"""Each database's log, with the positions and times that its connector really gives."""

import random

import pytest

from coexist_platform.core.errors import TableStopped
from coexist_platform.repair import pausing
from tests.support.events import Topic

SIZES = pytest.mark.parametrize("size", [1, 3, 1000])
OLD, NEW = "aaaaaaaa-0000-0000-0000-00000000000a", "bbbbbbbb-0000-0000-0000-00000000000b"


class Log:
    """A table whose source sends whole rows."""

    def __init__(self, **usual):
        self.topic, self.usual, self.rows, self.made = Topic(), {"ts_ms": 5000} | usual, {}, []

    def set(self, key, name, /, **source):
        before, after = self.rows.pop(key, None), name and {"id": key, "name": name}
        self.rows |= {key: after} if after else {}
        self.made.append(("d" if not after else "u" if before else "c", before, after, source))
        self.send(-1)

    def send(self, number, **edits):
        op, before, after, source = self.made[number]
        record = self.topic.send(op, before, after, self.usual | source | edits)
        if op == "d":
            self.topic.append(record.key, None)

    def resend(self, first, edit=lambda source: {}):
        for number in range(first, len(self.made)):
            self.send(number, **edit(self.made[number][3]))

    def land(self, site, size, *, is_once=True):
        site.ingest_in_batches_of(size, self.topic.records)
        assert (site.rows(), site.letters()) == ([self.rows[k] for k in sorted(self.rows)], [])
        if is_once:
            names = [after and after["name"] for _, _, after, _ in self.made]
            assert [after and after[1] for _, _, after in site.changes()] == names


def mariadb():
    log = Log(connector="mariadb", file="binlog.000001", row=0, pos=400, gtid="0-1-2")
    log.set(1, "a", pos=100, gtid="0-1-1")
    return log


@SIZES
def test_a_row_goes_back_and_forth_in_a_transaction_with_one_position(site, size):
    log = mariadb()
    for name in "bab":
        log.set(1, name)
    log.land(site, size)


@SIZES
@pytest.mark.parametrize("first", [0, 1, 2, 3])
def test_such_a_transaction_is_resent_from_anywhere_and_then_goes_on(site, size, first):
    log = mariadb()
    for name in "bcd":
        log.set(1, name)
    log.resend(first)
    for name in "ab":
        log.set(1, name)
    log.land(site, size)


@pytest.mark.parametrize(("first", "size"), [(0, 1), (0, 1000), (1, 1000)])
def test_a_transaction_that_repeats_itself_is_resent_whole(site, first, size):
    log = mariadb()
    for name in "bab":
        log.set(1, name)
    log.resend(first)
    log.set(1, "a")
    log.land(site, size)


@pytest.mark.parametrize("seed", range(25))
def test_no_redelivery_within_a_tie_leaves_a_row_wrong(site, seed):
    dice, log = random.Random(seed), mariadb()
    for _ in range(14):
        key = dice.choice([1, 2])
        was = log.rows.get(key, {}).get("name")
        log.set(key, dice.choice([name for name in ("a", "b", None) if name != was]))
        if dice.random() < 0.25:
            log.resend(dice.randrange(len(log.made)))
    log.land(site, dice.choice([1, 4, 1000]), is_once=False)


@SIZES
@pytest.mark.parametrize("resent_from", [1, 2, 3, 4])
@pytest.mark.parametrize(("file", "shift"), [("b.000002", 0), ("b.000900", 0), ("b.000050", 7000)])
@pytest.mark.parametrize("connector", ["mysql", "mariadb"])
def test_a_failover_with_gtids_loses_and_repeats_nothing(
    site, connector, file, shift, resent_from, size
):
    def gtid(server, number):
        if connector == "mariadb":
            return f"0-{server}-{number + 3 * (server - 1)}"
        return f"{[OLD, NEW][server - 1]}:{number}"

    log = Log(connector=connector, file="b.000050", row=0)
    for pos, (name, number) in enumerate(zip("abcd", [1, 2, 3, 3], strict=True), 1):
        log.set(1, name, pos=100 * pos, gtid=gtid(1, number))
    log.resend(resent_from, lambda source: {"file": file, "pos": source["pos"] + shift})
    log.set(1, "e", file=file, pos=500 + shift, gtid=gtid(2, 1))
    log.set(2, "f", file=file, pos=600 + shift, gtid=gtid(2, 2), ts_ms=9000)
    log.land(site, size)


def test_gtids_that_are_used_again_show_a_restored_database(site):
    log = Log(connector="mysql", row=0, pos=100)
    log.set(1, "a", file="b.000050", gtid=f"{OLD}:90")
    log.set(1, "b", file="b.000001", gtid=f"{OLD}:12", ts_ms=9000)
    with pytest.raises(TableStopped, match="restored"):
        log.land(site, 1)
    pausing.resume(site.ctx, site.spec(), accept=True)
    log.set(1, "c", file="b.000001", pos=200, gtid=f"{OLD}:13", ts_ms=9000)
    site.ingest(log.topic.records)
    assert site.values() == [(1, "c")]


ORACLE = {
    "before 2.6": lambda n: {
        "version": "2.5.4.Final",
        "commit_scn": [None, "900", "400", "950"][n],
    },
    "OpenLogReplicator": lambda n: {"version": "3.2.0.Final", "commit_scn": None},
    "XStream": lambda n: {"lcr_position": ["0A" * 4, "0B" * 4, "01" * 5, "02" * 5][n]},
}


@SIZES
@pytest.mark.parametrize("resent_from", [0, 2, 4])
@pytest.mark.parametrize("adapter", ORACLE)
def test_oracles_changes_count_once_without_a_commits_own_scn(site, adapter, resent_from, size):
    log = Log(connector="oracle")
    # The second transaction began before the first, and committed after it.
    for number, scn, key, name in [
        (0, 50, 1, "a"),
        (1, 20, 2, "b"),
        (1, 60, 1, "c"),
        (2, 70, 1, "a"),
        (3, 65, 2, "d"),
    ]:
        log.set(
            key, name, scn=str(scn), txId=f"0a{number}", ts_ms=1000 * scn, **ORACLE[adapter](number)
        )
    log.resend(resent_from)
    log.set(1, "c", scn="80", txId="0a3", ts_ms=80_000, **ORACLE[adapter](3))
    log.land(site, size)


def db2():
    log = Log(connector="db2")
    for number, name in enumerate("abc", 1):
        log.set(1, name, commit_lsn=f"00000000:0000{number:04x}", change_lsn=f"0:{number}")
    return log


@SIZES
def test_db2s_redelivery_has_a_later_time_and_is_no_restore(site, size):
    (log := db2()).resend(0, lambda _: {"ts_ms": 60_000})
    log.land(site, size)


def test_a_restored_db2_still_stops_the_table(site):
    (log := db2()).set(1, "z", commit_lsn="00000000:00000002", change_lsn="0:2", ts_ms=60_000)
    with pytest.raises(TableStopped, match="restored"):
        log.land(site, 1)


@SIZES
def test_an_ibm_i_journal_may_number_anew_with_each_receiver(site, size):
    log = Log(connector="ibmi")
    log.set(1, "a", receiver="RCV0007", sequence="48002")
    log.set(1, "b", receiver="RCV0008", sequence="1", ts_ms=9000)
    log.resend(0)
    log.land(site, size)


@SIZES
def test_each_server_in_a_topic_has_its_own_positions_and_redeliveries(site, size):
    log = Log(connector="mysql", row=0)
    for number in range(1, 4):
        log.set(1, f"n{number}", name="north", file="b.000400", pos=number, ts_ms=number * 1000)
        log.set(2, f"s{number}", name="south", file="b.000007", pos=number, ts_ms=number * 1000 + 1)
    for number in (1, 3, 5, 2, 4):
        log.send(number)
    log.land(site, size)


@SIZES
@pytest.mark.parametrize(("version", "rows"), [("3.7.1.Final", 2), ("3.6.0.Final", 3)])
def test_transaction_metadata_tells_an_equal_row_from_a_resent_one(site, version, rows, size):
    topic = Topic(key=())
    source = topic.source() | {"version": version}
    for order in (1, 2, 2):
        topic.send("c", after={"id": 1}, source=source, transaction={"total_order": order})
    site.table(key=[], append_only=True).ingest_in_batches_of(size, topic.records)
    assert len(site.rows()) == rows
