"""One seeded history, ingested into a real table while faults strike between file operations."""

import random
import time
from collections import Counter
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta

import hudi
import pyarrow as pa
import pytest

from coexist_platform.core.errors import Outage
from coexist_platform.core.signature import signed
from coexist_platform.erasure.ids import given_ids
from coexist_platform.erasure.logical_delete import delete_logically
from coexist_platform.erasure.operations import erase
from coexist_platform.erasure.run import ErasureRun
from coexist_platform.ingest.table_ingest import TableIngest
from coexist_platform.io.locks import Lock
from coexist_platform.maintenance.log_merging import merge_logs
from coexist_platform.table import stored
from coexist_platform.table.hudi import timeline, writer
from tests.simulation.disk import Killed, SimulatedDisk
from tests.support.feeds import feed_of
from tests.support.histories import History, as_tuples
from tests.support.site import Site

FAULTS = ("kill", "power cut", "full disk", "lost lock", "clock jump")
ERASED = "blåbær"
_ROUNDS = 8
_STEPS_IN_A_COMMIT = 36


class Wrong(Exception):
    pass


class Simulation:
    def __init__(self, folder, seed):
        self.dice, self.history, self.landed = random.Random(seed), History(seed), Counter()
        self.site = Site(folder / "project", on_disk=True).table(
            index={"buckets": self.dice.choice([1, 2, 3])},
            partition_by=self.dice.choice([None, "place"]),
            compaction={"max_log_files": self.dice.choice([2, 4])},
            personal_data={"subject": "customer", "by": "id"},
        )
        (storage := folder / "storage").mkdir()
        self.site.resources("storage", storage={"path": str(storage)})
        self.disk = SimulatedDisk(storage, folder / "graveyard")
        self.ctx, self.spec = self.site.ctx, self.site.spec()
        self.store = self.ctx.store(self.spec)
        self._clock, self._holders, self._lost, self._is_erased = 0, [], [], False

    def run(self):
        """Returns how many faults of each kind struck before each kind of step."""
        erased_in = self.dice.randrange(1, _ROUNDS)
        with self.disk.watching(), self._fickle_locks_and_clock():
            for round_ in range(_ROUNDS):
                self.history.advance(self.dice.randint(1, 8))
                self._persist(self._ingest)
                self._require(len(self.history.topic.records))
                self._persist(self._merge)
                if round_ == erased_in:
                    self._request_erasure()
                    self._persist(self._erase)
                    self._is_erased = True
        self._require_journal()
        return self.landed

    def _ingest(self):
        ingest = TableIngest(self.ctx, self.spec, feed_of(self.history.topic.records))
        while ingest.step():
            pass

    def _merge(self):
        merge_logs(self.store, list(self.store.files().current))

    def _request_erasure(self):
        """Only the ledger's part, which is not on this disk."""
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(ErasureRun, "advance", lambda _: None)
            ids = given_ids(self.ctx.project, "customer", [ERASED])
            erase(self.ctx, "customer", ids, signed("Kari"), anyway=True)

    def _erase(self):
        delete_logically(self.ctx, self.spec, self.ctx.ledger.suppressions.whole())

    def _persist(self, work):
        """Tries under faults a few times, and then in peace. What has counted must then stay."""
        for _ in range(self.dice.randint(1, 6)):
            before = self._committed()
            fault = self._under_fault(work)
            if fault == "power cut":
                self.disk.cut_power(self.dice)
            if self._committed() < before:
                raise Wrong(f"A {fault} has undone a commit.")
            if fault is None:
                break
            if work != self._erase:
                self._require(self._committed())
        work()
        self.disk.cut_power(self.dice)

    def _under_fault(self, work):
        """Returns the fault, unless the work was done before it could strike."""
        fault, struck = self.dice.choice(FAULTS), []
        countdown = iter(range(self.dice.randrange(_STEPS_IN_A_COMMIT), -1, -1))

        def before_step(kind):
            if next(countdown, None) == 0 and self._strike(fault, work):
                struck.append(kind)

        self.disk.before_step = before_step
        try:
            work()
        except (Killed, OSError, Outage):
            if not struck or fault == "clock jump":
                raise
        finally:
            self.disk.before_step, self.disk.refusal = lambda _: None, None
        self.landed.update((fault, kind) for kind in struck)
        return fault if struck else None

    def _strike(self, fault, work):
        if fault == "clock jump":
            self._clock += self.dice.choice([-1, 1]) * self.dice.choice([0.5, 30, 3600, 10**7])
        elif fault == "lost lock":
            if not self._holders:
                return False
            # The holder stalls just here, and another does the work before it wakes.
            self._lost += self._holders
            self._holders = []
            work()
        else:
            self.disk.refusal = "full" if fault == "full disk" else "dead"
        return True

    @contextmanager
    def _fickle_locks_and_clock(self):
        def acquire(lock, timeout):
            return self._holders.append(lock) or True

        def release(lock):
            with suppress(ValueError):
                self._holders.remove(lock)

        def confirm(lock):
            if lock in self._lost:
                raise Outage("The ledger", "A lock was lost.", "Try again.")

        class Shifted(datetime):
            now = staticmethod(lambda zone: datetime.now(zone) + timedelta(seconds=self._clock))

        with pytest.MonkeyPatch.context() as patch:
            for method in (acquire, release, confirm):
                patch.setattr(Lock, method.__name__, method)
            for module in (timeline, writer, stored):
                patch.setattr(module, "datetime", Shifted)
            patch.setattr(time, "time", lambda real=time.time: real() + self._clock)
            yield

    def _committed(self):
        return self.store.checkpoint().stream("erp").records_read

    def _require(self, records):
        """This package and hudi-rs both show the rows as of that many records."""
        if self._committed() != records:
            raise Wrong(f"{self._committed()} records are committed, and not {records}.")
        if not records:
            return
        rows = [r for r in self.history.states[records] if not (self._is_erased and r[0] == ERASED)]
        self.store.table.require_intact()
        path, checkpoint = self.store.table.swap.live_path, self.store.checkpoint()
        batches = [pa.table(batch) for batch in hudi.HudiTable(str(path)).read()]
        found = sorted(row for batch in batches if len(batch) for row in as_tuples(batch))
        if found != rows or checkpoint.rows != len(rows):
            raise Wrong(f"After {records} records, the rows differ from the source's.")
        self.store.journal.require_whole(checkpoint.sequence)

    def _require_journal(self):
        def of_others(changes):
            return [line for line in changes if (line[1] or line[2] or [ERASED])[0] != ERASED]

        changes = self.site.changes()
        if of_others(changes) != of_others(self.history.changes):
            raise Wrong("The journal has a gap or a repeat.")
        images = (image for _, *pair in changes for image in pair if image)
        if any(image[0] == ERASED and image[1] for image in images):
            raise Wrong("The journal has the erased person's values.")
