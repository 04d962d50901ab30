"""A standalone Spark cluster: a master, two workers, and a Connect server of the user's own."""

import json
import os
import sys
from collections import Counter
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pyspark

from coexist_platform.core.reporter import Reporter
from coexist_platform.embedded.artifacts import fetch
from coexist_platform.embedded.ports import HOST, accepts, free_port
from coexist_platform.embedded.s3a import s3a_settings
from coexist_platform.embedded.server import Server
from coexist_platform.embedded.spark import JAVA_OPTIONS
from coexist_platform.project.spark_settings import REQUIRED_SETTINGS

_BIN = Path(pyspark.__file__).parent / "bin"


class Cluster:
    def __init__(self, folder, url):
        self.folder, self.url = folder, url

    def tasks(self):
        """How many each executor has finished, by Spark's own log."""
        lines = (line for log in self.folder.glob("events/*") for line in log.open())
        ends = (
            json.loads(line) for line in lines if "ListenerTaskEnd" in line and line[-1] == "\n"
        )
        return Counter(end["Task Info"]["Executor ID"] for end in ends)


@contextmanager
def started(folder, name, arguments, port, environment=None):
    server = Server(folder, name, 0)
    ours = {"SPARK_HOME": str(_BIN.parent), "SPARK_LOCAL_IP": HOST}
    ours |= {"PYSPARK_PYTHON": sys.executable, "SPARK_SCALA_VERSION": "2.13"} | (environment or {})
    server.start(["bash", *map(str, arguments)], port, lambda: accepts(port), ours)
    try:
        yield
    finally:
        server.stop()


@contextmanager
def connect_server(folder, master, settings, environment=None):
    port = free_port()
    settings = settings | {
        "spark.connect.grpc.binding.address": HOST,
        "spark.connect.grpc.binding.port": port,
        "spark.driver.host": HOST,
        "spark.ui.enabled": "false",
    }
    arguments = [_BIN / "spark-submit", "--master", master]
    arguments += ["--class", "org.apache.spark.sql.connect.service.SparkConnectServer"]
    arguments += [part for pair in settings.items() for part in ("--conf", "{}={}".format(*pair))]
    with started(folder, "connect", [*arguments, "spark-internal"], port, environment):
        yield f"sc://{HOST}:{port}"


@contextmanager
def running_cluster(folder, storage, environment):
    def daemon(name, port, *more):
        role = name.rstrip("01")
        arguments = [_BIN / "spark-class", f"org.apache.spark.deploy.{role}.{role.title()}"]
        arguments += ["--host", HOST, "--port", port, "--webui-port", free_port(), *more]
        no_rest = {"SPARK_MASTER_OPTS": "-Dspark.master.rest.enabled=false"}
        exits.enter_context(started(folder, name, arguments, port, environment | no_rest))

    jars = os.pathsep.join(f"{fetch(bundle, Reporter())}/*" for bundle in ("hudi", "s3"))
    (events := folder / "events").mkdir()
    settings = REQUIRED_SETTINGS | s3a_settings(storage) | {"spark.sql.shuffle.partitions": 4}
    for role in ("driver", "executor"):
        settings[f"spark.{role}.extraClassPath"] = jars
        settings[f"spark.{role}.extraJavaOptions"] = JAVA_OPTIONS
    logging = {"enabled": "true", "dir": events, "compress": "false", "rolling.enabled": "false"}
    settings |= {f"spark.eventLog.{name}": value for name, value in logging.items()}
    with ExitStack() as exits:
        daemon("master", port := free_port())
        master = f"spark://{HOST}:{port}"
        for name in ("worker0", "worker1"):
            daemon(name, free_port(), "--cores", 1, "--memory", "1g", "-d", folder / name, master)
        url = exits.enter_context(connect_server(folder, master, settings, environment))
        yield Cluster(folder, url)
