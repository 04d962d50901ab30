"""Times a table joined from three: its age under live traffic, and a change's cost by size."""

import argparse
import json
import random
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from confluent_kafka import Producer

from benchmarks.loading import ROWS_IN_LOAD, inserted
from coexist_platform import Register
from coexist_platform.core.checkpoint import Checkpoint
from coexist_platform.core.point import instant_moment
from coexist_platform.core.reporter import Reporter
from coexist_platform.ingest.join_ingest import JoinIngest
from coexist_platform.running.stack import open_stack
from coexist_platform.table.hudi.commits import author, completed_writes
from coexist_platform.table.hudi.options import CHECKPOINT_KEY
from tests.support.parties import ADDRESS, EMAIL, Parties
from tests.support.servers import Servers
from tests.support.site import COEXIST, Site, eventually

RATE, TRIES, WARM_UP = 200, 9, 15
ROWS_IN_BUCKET = 1_250_000
INPUTS = ("party", "address", "contact")
DIFFERING = """
    SELECT count(*) AS rows FROM party p
    LEFT JOIN (SELECT party AS id, arg_min(city, (rank, id)) AS city FROM address GROUP BY party) a
        USING (id)
    LEFT JOIN (SELECT party AS id, arg_min(value, id) AS email FROM contact GROUP BY party) c
        USING (id)
    FULL JOIN customers j USING (id)
    WHERE (p.name, a.city, c.email) IS DISTINCT FROM (j.name, j.city, j.email)
"""


def rows_of(table, ids):
    def text(word):
        return pc.binary_join_element_wise(word, pa.array(ids).cast(pa.string()), " ")

    ones = np.ones_like(ids)
    return {
        "party": lambda: {"id": ids, "name": text("Name"), "active": ones > 0, "credit": ones},
        "address": lambda: {
            "id": ids,
            "party": ids,
            "rank": ones,
            "city": text("City"),
            "country": ones,
        },
        "contact": lambda: {
            "id": ids,
            "party": ids,
            "kind": pa.repeat("email", len(ids)),
            "value": text("at"),
        },
    }[table]()


class Company:
    """Each party has one address and one e-mail address to begin with."""

    def __init__(self, folder, servers, rows):
        self.site = site = Site(folder, on_disk=True)
        servers.attach(site)
        index = {"index": {"buckets": max(2, rows // ROWS_IN_BUCKET)}}
        self.erp = Parties(site, folder.name, **dict.fromkeys(INPUTS, index))
        self.rows, self._servers, self._chance = rows, servers, random.Random(1)
        self._producer = Producer(servers.kafka | {"enable.idempotence": True})
        self._load(Parties(Site(folder.with_suffix(".first")), folder.name))
        self.erp.declare(source={"from": "party", "join": [ADDRESS, EMAIL]}, **index)
        started = time.perf_counter()
        site.catch_up("customers")
        self.first_load = time.perf_counter() - started

    def _load(self, scratch):
        """One change to each table, in a project beside this, gives the checkpoint."""
        for erp in (self.erp, scratch):
            for table in INPUTS:
                erp.put(
                    table, *pa.table(rows_of(table, np.zeros(1, np.int32))).to_pylist()[0].values()
                )
            erp.commit()
        scratch.ingest()
        self.send()
        for table in INPUTS:
            checkpoint, store = scratch.site.store(table).checkpoint(), self.site.store(table)
            ids = np.array_split(
                np.arange(self.rows, dtype=np.int32), self.rows // ROWS_IN_LOAD or 1
            )
            start = checkpoint.but(layout=store.spec.layout)
            with store.locked() as writer:
                store.load(writer, (inserted(pa.table(rows_of(table, one)), start) for one in ids))

    def change(self):
        """A transaction of two changes. One in ten moves an address to another party."""
        erp, (one, other) = self.erp, self._chance.sample(range(self.rows), 2)
        word = f"{self._chance.random():.8f}"
        rows = {
            "party": (one, word, True, 1),
            "address": (one, other if one % 10 == 0 else one, 1, word, 1),
            "contact": (one, one, "email", word),
        }
        for table in self._chance.sample(INPUTS, 2):
            row = dict(zip(erp.topics[table].columns, rows[table], strict=True))
            erp.topics[table].send("u", None, row, erp.next_source(table))
        erp.commit()

    def send(self, *, waits=True):
        for topic in (*self.erp.topics.values(), self.erp.markers):
            for record in topic.records:
                self._producer.produce(record.topic, record.value, record.key, record.partition)
            topic.records.clear()
        self._producer.flush() if waits else self._producer.poll(0)

    def cost(self):
        """Seconds for the join to take one second's changes. The first also makes its indexes."""
        times = []
        with (ctx := self.site.ctx).sources:
            ingest = JoinIngest(ctx, ctx.project.table("customers"))
            for _ in range(TRIES + 1):
                for _ in range(RATE // 2):
                    self.change()
                self.send()
                self.site.catch_up(*INPUTS)
                started = time.perf_counter()
                if not ingest.step().counts["updated"]:
                    sys.exit("The join did not take the changes.")
                times.append(time.perf_counter() - started)
        return {"first": times[0], "median": median(times[1:])}

    def ages(self, seconds):
        """From a change's commit in its input until the joined table's commit that has it."""
        command = [*COEXIST, "ingest", "--continuous"]
        with subprocess.Popen(command, cwd=self.site.root, stdout=subprocess.DEVNULL) as ingest:
            try:
                started, sent = time.time(), 0
                while (elapsed := time.time() - started) < WARM_UP + seconds:
                    while sent < elapsed * RATE:
                        self.change()
                        sent += 2
                    self.send(waits=False)
                    time.sleep(0.02)
                self.send()
                eventually(self._is_caught_up)
            finally:
                ingest.send_signal(signal.SIGINT)
        joined, ages = self._commits("customers"), []
        times = np.array([at for at, _ in joined])
        for number, table in enumerate(INPUTS):
            reached, before = [one.stream("erp").offsets.get(number, 0) for _, one in joined], 0
            for at, checkpoint in self._commits(table):
                if at > started + WARM_UP:
                    ages += list(
                        times[np.searchsorted(reached, np.arange(before, checkpoint.sequence) + 1)]
                        - at
                    )
                before = checkpoint.sequence
        shares = {"median": 50, "p95": 95, "highest": 100}
        return {name: np.percentile(ages, n) for name, n in shares.items()} | {"changes": len(ages)}

    def require_right_rows(self):
        if Register(self.site.root).sql_batches(DIFFERING).read_all()["rows"][0].as_py():
            sys.exit("The joined table differs from the same query on its inputs.")

    def _is_caught_up(self):
        with (ctx := self.site.ctx).sources:
            specs = ctx.project.select([*INPUTS, "customers"])
            seen = ctx.look(specs)
            return all(
                ctx.store(s).checkpoint().stream("erp").has_reached(seen[s.name]) for s in specs
            )

    def _commits(self, table):
        ours = (
            i for i in completed_writes(self.site.store(table).table.path) if author(i) == "ingest"
        )
        return [
            (
                instant_moment(instant.completed).timestamp(),
                Checkpoint.model_validate_json(instant.metadata()["extraMetadata"][CHECKPOINT_KEY]),
            )
            for instant in reversed(list(ours))
        ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--times", type=int, default=10, help="How much larger the second is.")
    parser.add_argument("--seconds", type=int, default=60)
    asked, found = parser.parse_args(), {}
    with (
        tempfile.TemporaryDirectory() as folder,
        open_stack(Site(Path(folder, "host")).ctx.project, None, Reporter()) as stack,
    ):
        servers = Servers(stack)
        for name, rows in {"small": asked.rows, "large": asked.rows * asked.times}.items():
            company = Company(Path(folder, name), servers, rows)
            found[name] = {
                "rows": rows,
                "first_load": company.first_load,
                "cost": company.cost(),
            }
            if name == "small":
                found["age"] = company.ages(asked.seconds)
            company.require_right_rows()
    found["cost_ratio"] = found["large"]["cost"]["median"] / found["small"]["cost"]["median"]
    sys.stdout.write(json.dumps(found, indent=2) + "\n")


if __name__ == "__main__":
    main()
