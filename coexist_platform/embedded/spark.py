"""A project's Spark: the user's own server, or one warm embedded server that commands share."""

from __future__ import annotations

import fcntl
import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from threading import Lock
from typing import IO, TYPE_CHECKING, Any, Self, cast

from filelock import FileLock

from coexist_platform.core.errors import Outage
from coexist_platform.core.reporter import Reporter
from coexist_platform.embedded.artifacts import fetch
from coexist_platform.embedded.credentials import credentials_of
from coexist_platform.embedded.java import (
    WITHOUT_MESSAGES,
    find_java,
    write_log_settings,
    write_properties,
)
from coexist_platform.embedded.ports import HOST, accepts
from coexist_platform.embedded.s3a import s3a_environment, s3a_settings
from coexist_platform.embedded.scratch import JAVA_TEMP, SCRATCH, scratch_folder
from coexist_platform.embedded.server import Server
from coexist_platform.io.locations import remove_tree
from coexist_platform.project.permissions import protect
from coexist_platform.project.project import Project
from coexist_platform.project.spark_settings import FRESH_READS, REQUIRED_SETTINGS

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

SETTINGS = {
    **REQUIRED_SETTINGS,
    **FRESH_READS,
    # Hadoop's usual local file system forks a process, and writes a checksum, for each file.
    "spark.hadoop.fs.file.impl": "org.apache.hadoop.fs.RawLocalFileSystem",
    "spark.sql.shuffle.partitions": "4",
    "spark.ui.enabled": "false",
    # Protects the driver's internal ports. Spark generates the secret.
    "spark.authenticate": "true",
    "spark.driver.host": HOST,
    "spark.driver.bindAddress": HOST,
    "spark.connect.grpc.binding.address": HOST,
}
# The first log write otherwise stalls for seconds while Hudi tries to attach an agent.
JAVA_OPTIONS = (
    "-Djol.skipDynamicAttach=true -Djol.skipHotspotSAAttach=true "
    f"-Duser.timezone=UTC -XX:+UseParallelGC -Djava.io.tmpdir={JAVA_TEMP}"
)
HADOOP_DEFAULTS = Path(__file__).with_name("hadoop")
_CLOCK_TOLERANCE = 60
_TOKEN_VARIABLE = "SPARK_CONNECT_AUTHENTICATE_TOKEN"


def spark_url(project: Project) -> str | None:
    """The remote URL, or else the embedded server's with its token. None if that is not running."""
    if remote := project.settings.spark.remote:
        return remote
    if not (address := Server.of(project, "spark").address):
        return None
    # Passing it as `token` would make the client require TLS.
    return f"sc://{address}/;authorization=Bearer%20{credentials_of(project).spark}"


def connect(url: str, settings: dict[str, Any] | None = None) -> SparkSession:
    from pyspark.sql import SparkSession

    session: SparkSession = SparkSession.builder.config(map=settings or {}).remote(url).create()
    # The garbage collector would close a stopped session again. That shuts down a thread pool which
    # all sessions share, and deadlocks if it interrupts a call that is using the pool.
    client = cast(Any, session).client
    client.close = cache(client.close)
    return session


class SparkAccess:
    """Call it for a session. The server starts on first use, and its last user stops it."""

    def __init__(
        self,
        project: Project,
        reporter: Reporter,
        open_session: Callable[[str], SparkSession] = connect,
    ) -> None:
        self._project = project
        self._server = Server.of(project, "spark")
        self._reporter = reporter
        self._open_session = open_session
        self._lock = Lock()
        self._membership: IO[bytes] | None = None
        self._session: Any = None
        self._session_of: object = None

    def __call__(self) -> SparkSession:
        with self._lock:
            url = self.start()
            server = (url, self._server.process())
            # A restarted server has forgotten the session.
            if self._session is None or self._session.is_stopped or self._session_of != server:
                self._close_session()
                self._session, self._session_of = self._open_session(url), server
                _fail_fast(self._session)
            session: SparkSession = self._session
            return session

    def start(self) -> str:
        """Start the embedded server if needed, and return the Spark Connect URL."""
        if remote := self._project.settings.spark.remote:
            return remote
        if not (self._membership and self._server.address) or self._has_seen_the_future():
            self.join()
            with self._management_lock():
                if not self._server.address or self._has_seen_the_future() or self._is_open():
                    self._server.stop()
                    with self._server.reserved_port() as port:
                        self._start_server(port)
                    os.utime(self._users, (time.time(),) * 2)
        os.utime(self._users, (max(time.time(), self._users.stat().st_mtime),) * 2)
        if (url := spark_url(self._project)) is None:
            cause = "It has just stopped."
            raise Outage("The embedded spark", cause, f"Try again, and see {self._server.log}.")
        return url

    def join(self) -> None:
        """Keeps the server running until `close`, whoever starts it."""
        protect(self._project)
        with self._management_lock():
            if self._membership is None:
                self._membership = self._users.open("ab")
                fcntl.flock(self._membership, fcntl.LOCK_SH)

    @property
    def _users(self) -> Path:
        """A file that each client locks in shared mode. Its mtime is the server's last use."""
        return self._server.folder / "users"

    def _has_seen_the_future(self) -> bool:
        """Whether the clock was set back, which stalls Hudi until its JVM is restarted."""
        return self._users.stat().st_mtime > time.time() + _CLOCK_TOLERANCE

    def _is_open(self) -> bool:
        """Whether the server has no authentication, like one left running by release 0.1.0."""
        process = self._server.process()
        return process is not None and _TOKEN_VARIABLE not in process.environ()

    def close(self) -> None:
        self._close_session()
        if self._membership is not None:
            with self._management_lock(), self._membership, suppress(BlockingIOError):
                fcntl.flock(self._membership, fcntl.LOCK_EX | fcntl.LOCK_NB)
                self._server.stop()
            self._membership = None

    @property
    def has_users(self) -> bool:
        if not self._users.exists():
            return False
        with self._management_lock(), self._users.open("ab") as file, suppress(BlockingIOError):
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return False
        return True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _close_session(self) -> None:
        if self._session is not None:
            with suppress(Exception):  # The server may be gone, and the session with it.
                self._session.stop()
            self._session = None

    def _management_lock(self) -> FileLock:
        self._server.folder.mkdir(parents=True, exist_ok=True)
        return FileLock(self._server.folder / "lock")

    def _start_server(self, port: int) -> None:
        java, bundle = find_java(), next(fetch("hudi", self._reporter).glob("*.jar"))
        self._reporter.say("Starting Spark")
        remove_tree(scratch_folder(self._project))  # Left behind if a server was killed.
        (self._server.folder / JAVA_TEMP).mkdir(parents=True)
        # These two settings ignore `java.io.tmpdir`.
        spills = ("hoodie.filesystem.view.spillable.dir", "hoodie.metadata.spillable.map.path")
        write_properties(
            self._server.folder / "hudi-defaults.conf", dict.fromkeys(spills, JAVA_TEMP)
        )
        pyspark = find_spec("pyspark")
        assert pyspark is not None
        home = Path(str(pyspark.origin)).parent
        settings = SETTINGS | {"spark.connect.grpc.binding.port": str(port)}
        class_path = [str(HADOOP_DEFAULTS), str(bundle)]
        if (storage := self._project.settings.storage).is_bucket:
            # S3A needs all of Hadoop's own defaults.
            class_path = [str(bundle), f"{fetch('s3', self._reporter)}/*"]
            settings |= s3a_settings(storage)
        command = [
            *("bash", str(home / "bin" / "spark-submit")),
            *("--class", "org.apache.spark.sql.connect.service.SparkConnectServer"),
            *("--master", f"local[{max(2, min(os.cpu_count() or 2, 8))}]"),
            *("--driver-memory", f"{self._project.settings.spark.memory // 2**20}m"),
            *("--driver-class-path", os.pathsep.join(class_path)),
            *("--driver-java-options", JAVA_OPTIONS),
            *(part for name, value in settings.items() for part in ("--conf", f"{name}={value}")),
            "spark-internal",
        ]
        environment = {
            "JAVA_HOME": str(java.home),
            "SPARK_HOME": str(home),
            "SPARK_CONF_DIR": str(
                write_log_settings(self._server.folder, "error", WITHOUT_MESSAGES).parent
            ),
            "HUDI_CONF_DIR": str(self._server.folder),
            "SPARK_LOCAL_DIRS": SCRATCH,
            "SPARK_LOCAL_IP": HOST,
            _TOKEN_VARIABLE: credentials_of(self._project).spark,
            "PYSPARK_PYTHON": sys.executable,
            **s3a_environment(storage),
        }
        self._server.start(command, port, lambda: accepts(port), environment)


def _fail_fast(session: Any) -> None:
    """By default the client retries a dead server for ten minutes, holding the table's lock."""
    from pyspark.sql.connect.client.retries import DefaultPolicy

    policy = DefaultPolicy(max_retries=4, max_backoff=2000)
    session.client.set_retry_policies([policy])
