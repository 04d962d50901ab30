"""A project's Spark: the user's own server, or one warm embedded server that commands share."""

from __future__ import annotations

import fcntl
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from threading import Lock
from typing import IO, TYPE_CHECKING, Any, Self

from filelock import FileLock

from coexist_platform.model.project import Project
from coexist_platform.model.reporting import Reporter
from coexist_platform.model.spark_needs import REQUIRED_SETTINGS
from coexist_platform.services.artifacts import fetch
from coexist_platform.services.java import find_java, write_log_settings
from coexist_platform.services.ports import HOST, accepts
from coexist_platform.services.s3a import s3a_environment, s3a_settings
from coexist_platform.services.scratch import SCRATCH, scratch_folder
from coexist_platform.services.server import Server
from coexist_platform.storage.locations import remove_tree

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

SETTINGS = {
    **REQUIRED_SETTINGS,
    # Hadoop's usual local file system forks a process, and writes a checksum, for each file.
    "spark.hadoop.fs.file.impl": "org.apache.hadoop.fs.RawLocalFileSystem",
    "spark.sql.shuffle.partitions": "4",
    "spark.local.dir": SCRATCH,
    "spark.ui.enabled": "false",
    "spark.driver.host": HOST,
    "spark.driver.bindAddress": HOST,
    "spark.connect.grpc.binding.address": HOST,
}
# The first log write otherwise stalls for seconds while Hudi tries to attach an agent.
JAVA_OPTIONS = (
    "-Djol.skipDynamicAttach=true -Djol.skipHotspotSAAttach=true "
    "-Duser.timezone=UTC -XX:+UseParallelGC"
)
HADOOP_DEFAULTS = Path(__file__).with_name("hadoop")
# Messages can quote a key, so the log keeps only who complained, exception names and frames.
_LOG_PATTERN = r"%d %p %c%n%replace{%ex}{(?m)^(?!\tat )((?:Caused by: )?[\w.$]+(?=:|$))?.*$}{$1}"


def connect(url: str) -> SparkSession:
    from pyspark.sql import SparkSession

    session: SparkSession = SparkSession.builder.remote(url).create()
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
        """The server's address, once it runs."""
        if remote := self._project.settings.spark.remote:
            return remote
        if not (self._membership and self._server.address):
            with self._management_lock():
                if self._membership is None:
                    self._membership = (self._server.folder / "users").open("ab")
                    fcntl.flock(self._membership, fcntl.LOCK_SH)
                if not self._server.address:
                    self._server.stop()
                    with self._server.reserved_port() as port:
                        self._start_server(port)
        return f"sc://{self._server.address}"

    def close(self) -> None:
        self._close_session()
        if self._membership is not None:
            with self._management_lock(), self._membership, suppress(BlockingIOError):
                fcntl.flock(self._membership, fcntl.LOCK_EX | fcntl.LOCK_NB)
                self._server.stop()
            self._membership = None

    @property
    def has_users(self) -> bool:
        if not (users := self._server.folder / "users").exists():
            return False
        with self._management_lock(), users.open("ab") as file, suppress(BlockingIOError):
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
        remove_tree(scratch_folder(self._project))  # A killed server's.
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
                write_log_settings(self._server.folder, "error", _LOG_PATTERN).parent
            ),
            "SPARK_LOCAL_IP": HOST,
            "PYSPARK_PYTHON": sys.executable,
            **s3a_environment(storage),
        }
        self._server.start(command, port, lambda: accepts(port), environment)


def _fail_fast(session: Any) -> None:
    """By default the client retries a dead server for ten minutes, holding the table's lock."""
    from pyspark.sql.connect.client.retries import DefaultPolicy

    policy = DefaultPolicy(max_retries=4, max_backoff=2000)
    session.client.set_retry_policies([policy])
