"""Each embedded server refuses a client that lacks the project's credentials."""

import json
import subprocess

import httpx
import psycopg
import pytest
from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient
from pyspark.errors.exceptions.connect import SparkConnectException

from coexist_platform import CoexistError, Register
from coexist_platform.embedded.credentials import credentials_of
from coexist_platform.embedded.ports import answers
from coexist_platform.embedded.server import Server
from coexist_platform.embedded.spark import connect
from tests.support.engines import paths_holding
from tests.support.http import serving
from tests.support.site import COEXIST, Site


@pytest.fixture(scope="module")
def printed(host, servers, spark):
    spark.start()
    done = subprocess.run([*COEXIST, "credentials", "--json"], cwd=host.root, capture_output=True)
    return json.loads(done.stdout)


def test_kafka(printed):
    def topics(settings):
        return AdminClient(settings | {"log_level": 0}).list_topics(timeout=3)

    right = printed["kafka"]
    assert topics(right).brokers
    for wrong in (
        {"bootstrap.servers": right["bootstrap.servers"]},
        right | {"sasl.password": "a"},
    ):
        with pytest.raises(KafkaException):
            topics(wrong)


def status(url, **choices):
    return httpx.get(url, trust_env=False, **choices).status_code


def test_connect(printed):
    url, user, password = printed["connect"].values()
    logins = [None, (user, "wrong"), (user, password)]
    assert [status(f"{url}/connectors", auth=login) for login in logins] == [401, 401, 200]


def test_the_registry(printed, tmp_path):
    url, token = printed["registry"].values()
    others = credentials_of(Site(tmp_path / "other").ctx.project).registry
    headers = [{}, *({"Authorization": f"Bearer {one}"} for one in (others, token))]
    assert [status(f"{url}/subjects", headers=one) for one in headers] == [401, 401, 200]
    for page in ("registry/v2/search/artifacts", "registry/v1/artifacts", "ccompat/v6/subjects"):
        assert status(f"{url.partition('ccompat')[0]}{page}") >= 400


def test_postgresql(servers):
    with pytest.raises(psycopg.OperationalError, match="password"):
        psycopg.connect(host="127.0.0.1", port=servers.postgresql.port, user="postgres")


def test_spark(host, printed):
    url = Register(host.root).spark_url()
    assert (url, connect(url).sql("SELECT 1").first()[0]) == (printed["spark"]["url"], 1)
    for wrong in (url.partition("/;")[0], url + "0"):
        with pytest.raises(SparkConnectException, match="UNAUTHENTICATED"):
            connect(wrong).sql("SELECT 1").first()


def test_no_secret_is_in_a_servers_arguments_or_its_log(host, printed):
    secrets = credentials_of(host).model_dump(exclude={"format", "registry_public_key"}).values()
    processes = [process for server in Server.all_of(host) for process in server.family()]
    arguments = str([process.cmdline() for process in processes])
    assert (len(processes) >= 4, [one for one in secrets if one in arguments]) == (True, [])
    assert paths_holding(host.state_folder / "logs", *secrets) == []


def test_a_server_that_asks_for_nothing_is_not_taken_as_started():
    with serving(lambda _: (200, b"")) as url, pytest.raises(CoexistError, match="does not ask"):
        answers(int(url.rpartition(":")[2]), "/", "Bearer a")
