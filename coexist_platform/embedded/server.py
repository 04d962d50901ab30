"""One embedded server's process. A record on disk lets other commands find it."""

import json
import os
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from coexist_platform.core.errors import CoexistError
from coexist_platform.embedded.java import utf8_environment
from coexist_platform.embedded.ports import HOST, is_free, reserved_port
from coexist_platform.io.atomic import replacing
from coexist_platform.project.clock import boot_id
from coexist_platform.project.permissions import private_folder
from coexist_platform.project.project import Project

_USUAL_PORTS = {"dagster": 3000, "spark": 15002, "connect": 18083, "registry": 18080}
_USUAL_PORTS |= {"kafka": 19092, "postgresql": 15432}
_MARK = "COEXIST_SERVER"
_START_TIMEOUT = 240
_STOP_TIMEOUT = 20
_LARGEST_LOG = 20 * 10**6


@dataclass(frozen=True)
class Server:
    state_folder: Path
    name: str
    usual_port: int

    @classmethod
    def of(cls, project: Project, name: str) -> "Server":
        return cls(project.state_folder, name, _USUAL_PORTS[name])

    @classmethod
    def all_of(cls, project: Project) -> list["Server"]:
        """In the order in which they are to stop."""
        return [cls.of(project, name) for name in _USUAL_PORTS]

    @property
    def folder(self) -> Path:
        return self.state_folder / self.name

    @property
    def log(self) -> Path:
        return self.state_folder / "logs" / f"{self.name}.log"

    @property
    def address(self) -> str | None:
        """Where it listens, once it is ready."""
        record = self._record()
        return f"{HOST}:{record['port']}" if record.get("ready") and self.process() else None

    def process(self) -> psutil.Process | None:
        record = self._record()
        with suppress(KeyError, psutil.Error):
            process = psutil.Process(record["pid"])
            # Process ids are reused, so the start time has to match too.
            is_ours = abs(_start_time(process) - record["started"]) < 1
            if is_ours and _is_alive(process):
                return process
        return None

    def family(self) -> list[psutil.Process]:
        """The server and its descendants. An environment variable identifies orphaned ones."""
        members = []
        if process := self.process():
            with suppress(psutil.NoSuchProcess):
                members = [process, *process.children(recursive=True)]
        for other in psutil.process_iter() if self._record() else ():
            with suppress(psutil.Error):
                if other.environ().get(_MARK) == str(self.folder) and other.pid != os.getpid():
                    members.append(other)
        return list(filter(_is_alive, dict.fromkeys(members)))

    def reserved_port(self, wanted: int | None = None) -> AbstractContextManager[int]:
        """Reserve the first free port of: `wanted`, its previous one, its default, any other."""
        return reserved_port(wanted, self._record().get("port"), self.usual_port)

    def start(
        self,
        command: Sequence[str],
        port: int,
        is_ready: Callable[[], bool],
        environment: Mapping[str, str] | None = None,
        **options: Any,
    ) -> None:
        private_folder(self.folder)
        private_folder(self.log.parent)
        if self.log.exists() and self.log.stat().st_size > _LARGEST_LOG:
            self.log.replace(self.log.with_suffix(".old.log"))
        with self.log.open("ab") as log:
            # Its own session shields it from Ctrl-C, so that servers can be stopped in order.
            child = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
                env={**utf8_environment(), _MARK: str(self.folder), **(environment or {})},
                start_new_session=True,
                # Nobody else can then write to its sockets, and a table's group can read its files.
                umask=0o022,
                **{"cwd": self.folder, **options},
            )
        started = _start_time(psutil.Process(child.pid))
        record = {"format": 1, "pid": child.pid, "started": started, "port": port}
        self._write_record(record)
        try:
            self._await(child, port, is_ready)
        except BaseException:
            self.stop()
            raise
        self._write_record(record | {"ready": True})

    def stop(self, first_signal: int = signal.SIGTERM) -> None:
        family = self.family()
        if process := self.process():
            with suppress(psutil.NoSuchProcess):
                process.send_signal(first_signal)
            _await_end([process], _STOP_TIMEOUT)
        for ending in (signal.SIGTERM, signal.SIGKILL):
            for member in family:
                with suppress(psutil.NoSuchProcess):
                    member.send_signal(ending)
            _await_end(family, 3)

    def _await(
        self, child: "subprocess.Popen[bytes]", port: int, is_ready: Callable[[], bool]
    ) -> None:
        deadline = time.monotonic() + _START_TIMEOUT
        while not is_ready():
            if child.poll() is not None:
                cause = "It stopped as it started."
                if not is_free(port):
                    cause = f"Another program took its port, {port}."
                raise CoexistError(f"The embedded {self.name}", cause, f"See {self.log}.")
            if time.monotonic() > deadline:
                cause = f"It was not ready after {_START_TIMEOUT} s."
                raise CoexistError(f"The embedded {self.name}", cause, f"See {self.log}.")
            time.sleep(0.2)

    @property
    def _record_path(self) -> Path:
        return self.state_folder / "run" / f"{self.name}.json"

    def _record(self) -> dict[str, Any]:
        try:
            record = json.loads(self._record_path.read_text())
        except (FileNotFoundError, ValueError):
            return {}
        # A copy of a project folder must not take over the original's servers.
        if record.get("folder") != str(self.state_folder):
            return {}
        # After a reboot, both a process's id and its start time can repeat.
        return dict(record) if record.get("boot") == boot_id() else {"port": record.get("port")}

    def _write_record(self, record: Mapping[str, Any]) -> None:
        self._record_path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(self._record_path, self._record_path.with_suffix(".tmp")) as out:
            out.write(
                json.dumps({**record, "folder": str(self.state_folder), "boot": boot_id()}).encode()
            )


def _start_time(process: psutil.Process) -> float:
    """Seconds from boot to the process's start, which setting the clock does not change."""
    return process.create_time() - psutil.boot_time()


def _await_end(processes: Sequence[psutil.Process], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    for process in processes:
        while _is_alive(process) and time.monotonic() < deadline:
            time.sleep(0.05)


def _is_alive(process: psutil.Process) -> bool:
    """A killed JVM shows as a zombie while its other threads still hold its port."""
    try:
        is_zombie = process.status() == psutil.STATUS_ZOMBIE
        return process.is_running() and (not is_zombie or process.num_threads() > 1)
    except psutil.NoSuchProcess:
        return False
