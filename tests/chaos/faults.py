"""What is done to the stack. A fault says whether it landed, and only then is it counted."""

import os
import random
import signal
import subprocess
import time
from contextlib import suppress
from functools import partial
from itertools import count
from typing import get_args

import psutil

from coexist_platform.io.atomic import replacing
from coexist_platform.io.failpoints import Failpoint
from coexist_platform.migration.processes import processes
from tests.chaos.world import TIMEOUT, send
from tests.support.clock import LIBRARY

SIGNALS = {"kill": signal.SIGKILL, "pause": signal.SIGSTOP}
VICTIMS = ("run", "daemon", "spark", "connect", "kafka", "registry", "ledger")
_POWER_CUTS = (
    *("during a write", "ingest.journaled", "write.returned", "write.returned", "ingest.committed"),
    *("compaction.finished", "cleaning.deleted", "rebuild.old_table_gone", "erasure.purged"),
)
_WAIT_FOR_INGEST = 15
# After a kill, write-back has to start again, and then to meet a new row.
_WAIT_FOR_WRITE_BACK = 60


def deck():
    """Each fault's name, as often as it comes in one round."""
    places = [*get_args(Failpoint), *VICTIMS]
    ingests = [place for place in places if place.startswith(("ingest.", "write.", "write_back."))]
    return [
        *(f"{how} {place}" for place in places for how in SIGNALS),
        *(f"kill {place}" for place in ingests),
        *["kill during a write"] * 12,
        *["fill the disk"] * 3,
        *(f"cut {place}" for place in _POWER_CUTS),
        *["move the clock ahead", "move the clock back"],
        *["damage a file"] * 4,
    ]


def drawn(seed):
    for round_ in count():
        random.Random(f"{seed} {round_}").shuffle(names := deck())
        yield from names


class Faults:
    def __init__(self, judge, seed):
        self._judge, self._world, self._seed = judge, judge.world, seed

    def inflict(self, name, number):
        """Its choices depend on nothing that came before, so that a seed replays."""
        self._dice = random.Random(f"{self._seed} fault {number}")
        how, _, place = name.partition(" ")
        if name == "fill the disk":
            return self._fill_disk()
        if how == "move":
            return self._move_clock(1 if place.endswith("ahead") else -1)
        if how == "damage":
            return self._damage_file()
        if how == "cut" and not self._world.disk.is_mounted:
            return False
        if place == "during a write":  # A direct one takes milliseconds, and Spark's half a second.
            return self._at_point("write.announced", how, 10 ** self._dice.uniform(-3, -0.2))
        if place in VICTIMS:
            return self._signal(place, how)
        return self._at_point(place, how, 0)

    def _fill_disk(self):
        if not self._world.disk.is_mounted:
            return False
        filler, until = (
            self._world.disk.folder / "filler",
            time.monotonic() + self._dice.uniform(2, 5),
        )
        maintenance = self._start(self._dice.choice(["ingest", "compaction", "rebuild"]))
        time.sleep(self._dice.uniform(0, 1))
        with filler.open("wb", buffering=0) as out:
            while time.monotonic() < until:
                try:
                    out.write(bytes(2**22))
                except OSError:
                    time.sleep(0.05)
        filler.unlink()
        if maintenance:
            self._world.finish(maintenance)
        return True

    def _move_clock(self, direction):
        """Ingest and maintenance run under a wrong time, which is then set right."""
        world, clock = self._world, self._world.clock
        if not LIBRARY:
            return False
        clock.set(direction * self._dice.choice([30, 3600, 400 * 86_400]))
        world.switch_off()
        with (world.root / "commands.log").open("a") as log:
            for command in ("ingest", "compact", "clean", "ingest"):
                places = {"cwd": world.root, "stdout": log, "stderr": log}
                subprocess.run([*clock.command, command], timeout=TIMEOUT, **places)
        clock.set(0), time.sleep(1.5), world.start_writer()
        return True

    def _damage_file(self):
        """Nothing may build on it, and once it is put back all has to go on."""
        world, name = self._world, self._dice.choice(["customers", "orders"])
        store = world.ctx.store(world.ctx.project.table(name))
        with store.locks.holding("writing"), store.locks.holding("servicing"):
            if store.table.markers() or not store.table.path.exists():
                return False
            path = store.table.path / self._dice.choice(sorted(store.table.require_intact()))
            content, kept = path.read_bytes(), self._dice.choice([None, 0, -10])
            path.unlink() if kept is None else path.write_bytes(content[:kept])
        world.finish(world.command(self._dice.choice(["compact", "rebuild", "clean"]), name))
        self._judge.require_refusal(name, path)
        with replacing(path, world.disk.folder / "restored") as out:
            out.write(content)
        return True

    def _signal(self, victim, how):
        world = self._world
        if not (members := world.awaited(partial(self._processes, victim), 60)):
            return False
        send(members, SIGNALS[how])
        time.sleep(self._dice.uniform(1, 8) if how == "pause" else 1)
        send(members, signal.SIGCONT)
        world.tend()
        return True

    def _processes(self, victim):
        if victim not in ("run", "daemon"):
            return self._world.server(victim).family()
        found = []
        for process in self._world.server("dagster").family():
            with suppress(psutil.Error):
                command, files = " ".join(process.cmdline()), process.open_files()
                is_draining = any(file.path.endswith("drain-default.lock") for file in files)
                is_run = is_draining and "multiprocessing" in command
                found += [process] * (is_run if victim == "run" else "dagster._daemon" in command)
        return found

    def _at_point(self, point, how, delay):
        work = point.partition(".")[0]
        spring = partial(self._spring, point, how, delay)
        if work == "erasure":
            return self._erase(spring)
        if work == "handover":
            return self._hand_over(spring)
        if point == "write_back.renumbered" and self._world.company.owners["sales"] == "erp":
            self._hand_over(lambda start: self._world.finish(start()), "sales")
        return spring(partial(self._start, work))

    def _spring(self, point, how, delay, start):
        world, trap = self._world, self._world.points / point
        (draft := world.points / "draft").write_text(
            f"{SIGNALS.get(how, signal.SIGSTOP).name} {delay}"
        )
        draft.rename(trap)
        if command := start():
            world.awaited(lambda: not (trap.exists() and command.is_alive()))
        else:
            wait = _WAIT_FOR_WRITE_BACK if point.startswith("write_back.") else _WAIT_FOR_INGEST
            world.awaited(lambda: not trap.exists(), wait)
        trap.unlink(missing_ok=True)
        taken = list(world.points.glob(f"{point}@*"))
        for file in taken:
            time.sleep(self._dice.uniform(1, 3) if how == "pause" else delay + 0.1)
            if how != "kill":
                with suppress(ProcessLookupError):
                    ending = signal.SIGCONT if how == "pause" else signal.SIGKILL
                    os.kill(int(file.name.partition("@")[2]), ending)
            if how == "cut":
                # The disk goes first, or Spark could finish what it is writing.
                with_names = self._dice.random() < 0.7
                with world.disk.powered_off(with_names=with_names):
                    world.switch_off()
                world.start_writer()
            file.unlink()
        if command:
            world.finish(command)
        return bool(taken)

    def _start(self, work):
        """Ingest is running already."""
        table = self._dice.choice(["customers", "orders"])
        commands = {"compaction": ("compact", "--all"), "cleaning": ("clean",)}
        arguments = (commands | {"rebuild": ("rebuild",)}).get(work)
        return arguments and self._world.command(*arguments, table)

    def _erase(self, spring):
        world, erasures = self._world, self._world.ctx.ledger.erasures
        with world.company.still:
            customer = self._dice.choice(sorted(world.company.truth["customers"]))
            self._judge.note_values(customer, world.company.truth["customers"][customer])
            world.company.forget(customer), world.erased.add(customer)
        arguments = ("erase", "customer", customer, "--by", "chaos", "--now", "--anyway")
        has_landed = spring(partial(world.command, *arguments))
        # A request that was refused is made again. One that was recorded is left to Dagster.
        while erasures.last_id() < len(world.erased):
            world.finish(world.command(*arguments))
        return has_landed

    def _hand_over(self, spring, process=None):
        world, process = self._world, process or self._dice.choice(["contact", "sales"])
        with world.company.still:
            self._judge.settle()
            to = "crm" if world.company.owners[process] == "erp" else "erp"
            forced = ("--by", "chaos", "--force", "--reason", "No reconciliation")
            has_landed = spring(partial(world.command, "handover", process, "--to", to, *forced))
            if any((p.process, p.owner) == (process, to) for p in processes(world.ctx)):
                world.company.owners[process] = to
        return has_landed
