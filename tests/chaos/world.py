"""The story's two systems on the real stack, with second writers beside Dagster's run."""

import multiprocessing
import os
import signal
import sys
import time
from contextlib import ExitStack, contextmanager, suppress

import psutil

from coexist_platform.cli.main import main
from coexist_platform.core.reporter import Reporter
from coexist_platform.core.signature import signed
from coexist_platform.demo.run import start_database
from coexist_platform.demo.story.stage import open_stage, set_stage
from coexist_platform.embedded.ports import free_port
from coexist_platform.embedded.server import Server
from coexist_platform.io import failpoints
from coexist_platform.project.loader import load_project, yaml_files
from coexist_platform.proposals.approving import approve_all
from coexist_platform.running import stack as stacks
from tests.support.clock import Clock
from tests.support.disk import small_disk
from tests.support.site import Site

TIMEOUT = 400
# Short enough for cleaning to have work, and longer than any server takes to come back.
_UPKEEP = "retention: 4m\ncompaction: {max_log_files: 20}\n"
WITH_VIEWS, _VIEWS = "orders", "engines: [iceberg, delta]\n"
_PROCESSES = multiprocessing.get_context("forkserver")
_PROCESSES.set_forkserver_preload(
    [
        __name__,
        "coexist_platform.erasure.operations",
        "coexist_platform.ledger.postgresql",
        "pyspark.sql.connect.session",
    ]
)


class World:
    def __init__(self, folder, disk, stage, ledger_stack, ledger):
        self.stage, self.company, self.ctx = stage, stage.company, stage.ctx
        self.root, self.disk, self.points = folder / "project", disk, folder / "points"
        self.clock = Clock(folder / "clock")
        self.ledger_stack, self.ledger = ledger_stack, ledger
        self.erased = set()
        self._writers = {}

    def server(self, name):
        if name == "ledger":
            return self.ledger.server
        return Server.of(self.ctx.project, name)

    def command(self, *arguments, first=None):
        """As `coexist` would run, but forked, which spares each its imports."""
        process = _PROCESSES.Process(target=_run, args=(self.root, self.points, arguments, first))
        process.start()
        return process

    def tend(self):
        """What `coexist up` does for its servers, and systemd would for the second writer."""
        self.ledger_stack.tend(), self.stage.stack.tend()
        if self._writers:
            self.start_writer()

    def awaited(self, look, seconds=TIMEOUT):
        deadline = time.monotonic() + seconds
        while not (found := look()) and time.monotonic() < deadline:
            self.tend()
            time.sleep(0.1)
        return found

    def finish(self, process):
        if not self.awaited(lambda: not process.is_alive()):
            process.kill()
            raise SystemExit("A command has not ended.")

    def start_writer(self):
        for name in ("ingest", "write-back"):
            if not (name in self._writers and self._writers[name].is_alive()):
                self._writers[name] = self.command(name, "--continuous")

    def switch_off(self):
        """All that touches the tables dies at once. The databases and Kafka are elsewhere."""
        self.stop_writer()
        for name in ("dagster", "spark"):
            send(self.server(name).family(), signal.SIGKILL)
        for name in ("dagster", "spark"):
            self.server(name).stop(signal.SIGKILL)

    def stop_writer(self):
        while self._writers:
            _, writer = self._writers.popitem()
            writer.kill(), writer.join()


@contextmanager
def open_world(folder, seed):
    stacks._SHORTEST_LIFE = 0
    reporter, root = Reporter(), folder / "project"
    with ExitStack() as exits:
        (folder / "points").mkdir()
        disk = exits.enter_context(small_disk(folder / "disk"))
        host = load_project(Site(folder / "ledger").root)
        ledger_stack = exits.enter_context(stacks.open_stack(host, None, reporter))
        ledger = start_database(ledger_stack, reporter)
        os.environ["LEDGER_PASSWORD"] = ledger.password
        set_stage(root)
        url = f"postgresql://postgres@127.0.0.1:{ledger.port}/postgres"
        (root / "resources" / "places.yaml").write_text(
            f"ledger: {{database: {{url: '{url}', password: '${{LEDGER_PASSWORD}}'}}}}\n"
            "storage: {path: ../disk}\n"
        )
        for file in yaml_files(root / "assets"):
            file.write_text(file.read_text() + _UPKEEP + _VIEWS * (file.stem == WITH_VIEWS))
        approve_all(load_project(root), signed("chaos"))
        stage = exits.enter_context(open_stage(root, free_port(), reporter, seed))
        exits.callback((world := World(folder, disk, stage, ledger_stack, ledger)).stop_writer)
        yield world


def send(processes, number):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)


def _run(root, points, arguments, first):
    os.chdir(root)
    os.environ[failpoints.VARIABLE] = str(points)
    with (root / "commands.log").open("a") as log:
        os.dup2(log.fileno(), 1), os.dup2(log.fileno(), 2)
    sys.argv = ["coexist", *map(str, arguments)]
    sys.stderr.write(f"{time.strftime('%H:%M:%S')} {' '.join(sys.argv)}\n")
    if first:
        first()
    main()
