"""Downloads, Java and processes."""

import hashlib
import json
import os
import socket
import sys
from functools import partial

import psutil
import pytest

from coexist_platform.core.errors import CoexistError
from coexist_platform.core.reporter import Reporter
from coexist_platform.embedded.artifacts import Artifact, download
from coexist_platform.embedded.postgresql import PostgreSQL
from coexist_platform.embedded.server import Server
from coexist_platform.project.loader import load_project
from coexist_platform.running.stack import open_stack
from tests.support.http import serving
from tests.support.site import eventually

JAR = Artifact("lib", hashlib.sha256(b"jar").hexdigest(), 3, "org/example/a.jar")


def test_a_download_comes_from_the_chosen_mirror_and_survives_a_hiccup(tmp_path, monkeypatch):
    answers = iter([(503, b""), (200, b"jar")])
    with serving(lambda r: next(answers) if r.path == f"/m2/{JAR.path}" else (404, b"")) as url:
        monkeypatch.setenv("COEXIST_MAVEN_REPOSITORY", f"{url}/m2/")
        download([JAR], tmp_path, "test", Reporter())
    assert (tmp_path / "lib" / "a.jar").read_bytes() == b"jar"


@pytest.mark.parametrize(
    ("answer", "cause"), [((200, b"JAR"), "checksum"), ((404, b""), "HTTP 404")]
)
def test_a_failed_download_leaves_nothing_and_hides_the_password(
    tmp_path, monkeypatch, answer, cause
):
    with serving(lambda _: answer) as url:
        monkeypatch.setenv("COEXIST_MAVEN_REPOSITORY", url.replace("//", "//me:s3cret@"))
        with pytest.raises(CoexistError, match=f"{cause}.*COEXIST_MAVEN_REPOSITORY") as failure:
            download([JAR], tmp_path, "test", Reporter())
    assert "s3cret" not in str(failure.value)
    assert list((tmp_path / "lib").iterdir()) == []


def test_a_missing_java_gets_one_message(empty_site):
    done = empty_site.run("demo", expect=1, env={"PATH": "/nowhere", "JAVA_HOME": ""})
    [message] = done.stderr.splitlines()
    assert "Java: It is not installed. Install Java 17 or 21" in message


def test_a_java_of_another_version_is_named(empty_site, tmp_path):
    (java := tmp_path / "bin" / "java").parent.mkdir()
    java.write_text("#!/bin/sh\necho 'java.home = /x' >&2; echo 'version \"11.0.2\"' >&2\n")
    java.chmod(0o755)
    assert "is Java 11" in empty_site.run("up", expect=1, env={"JAVA_HOME": str(tmp_path)}).stderr


def test_the_demo_refuses_a_real_project(site):
    assert "not the demo's" in site.run("demo", expect=2).stderr
    assert [path.name for path in (site.root / "assets").glob("*.yaml")] == ["items.yaml"]


def test_stopping_a_server_ends_its_children_and_no_stranger(tmp_path):
    server = Server(tmp_path, "sleeper", 0)
    server.start(["sh", "-c", "sleep 600 & wait"], 0, lambda: True)
    [child] = eventually(server.process().children)
    server.stop()
    assert not child.is_running() or child.status() == psutil.STATUS_ZOMBIE

    server._write_record({"pid": os.getpid(), "started": 0, "port": 0, "ready": True})
    assert (server.process(), server.address) == (None, None)


def test_a_server_that_dies_as_it_starts_points_to_its_log(tmp_path):
    server = Server(tmp_path, "broken", 0)
    with pytest.raises(CoexistError, match=r"stopped as it started. See .*broken.log"):
        server.start([sys.executable, "-c", "raise SystemExit(3)"], 0, lambda: False)


@pytest.mark.skipif(sys.platform != "linux", reason="A packaged build is pinned for Linux only")
def test_the_packaged_postgresql_keeps_its_data_between_starts(site, monkeypatch):
    monkeypatch.setenv("COEXIST_PACKAGED_POSTGRESQL", "1")
    database, answers = PostgreSQL(load_project(site.root)), []
    for statement in ("CREATE TABLE kept AS SELECT 7", "SELECT 0"):
        database.start(Reporter())
        try:
            with database.connect() as connection:
                connection.execute(statement)
                query = "SELECT *, current_setting('wal_level') FROM kept"
                answers += connection.execute(query).fetchall()
        finally:
            database.stop()
    assert answers == [(7, "logical")] * 2
    assert not (database.server.folder / "data").is_symlink()


def test_a_signal_during_shutdown_leaves_no_server_running(site):
    running, signals = {"first", "second"}, [KeyboardInterrupt()]

    def stop(name):
        if signals:
            raise signals.pop()
        running.remove(name)

    def serve():
        with open_stack(site.ctx.project, None, Reporter()) as stack:
            for name in sorted(running):
                stack.run(name, lambda: None, partial(stop, name))

    with pytest.raises(KeyboardInterrupt):
        serve()
    assert running == set()


def test_what_a_dead_server_has_started_is_told_of_and_stopped_by_down(empty_site):
    server = Server.of(load_project(empty_site.root), "connect")
    server.start(["sh", "-c", "sleep 600 & wait"], 0, lambda: len(server.family()) == 2)
    server.process().kill()
    eventually(lambda: server.process() is None)
    for command in ("status", "doctor"):
        done = empty_site.run(command)
        assert "has left these running: connect" in done.stdout + done.stderr
    assert (empty_site.run("down").stdout, server.family()) == ("Stopped connect.\n", [])
    assert "left these" not in empty_site.run("status").stderr


def test_a_record_from_before_a_reboot_names_no_process(tmp_path, monkeypatch):
    (server := Server(tmp_path, "sleeper", 0)).start(["sleep", "600"], 0, lambda: True)
    with monkeypatch.context() as patch:
        patch.setattr("coexist_platform.embedded.server.boot_id", lambda: "another")
        assert server.process() is None
    assert server.process()
    server.stop()


@pytest.mark.parametrize(
    ("settings", "told"),
    [
        ({"storage": {"path": "gs://books"}}, "s3://bucket/prefix"),
        ({"storage": {"path": "s3://books/../a"}}, "s3://bucket/prefix"),
        ({"storage": {"endpoint": "http://127.0.0.1:1"}}, "a bucket's settings"),
        ({"storage": {"path": "s3://books", "access_key": "a"}}, "both"),
        ({"ledger": {"database": {"url": "mysql://me@here/ledger"}}}, "PostgreSQL's address"),
        ({"ingest": {"groups": {"a": ["items"], "b": ["items"]}}}, "several groups"),
    ],
)
def test_wrong_settings_are_refused_with_their_place(empty_site, settings, told):
    empty_site.resources("places", **settings)
    with pytest.raises(CoexistError, match=f"resources/places.yaml:1: .*{told}"):
        load_project(empty_site.root)


def test_doctor_tells_of_a_wrong_group_and_of_databases_that_do_not_answer(site):
    def errors():
        findings = json.loads(site.run("doctor", "--json", expect=1).stdout)
        return " ".join(finding["message"] for finding in findings if finding["level"] == "error")

    site.resources("places", ingest={"groups": {"large": ["itms"]}})
    assert "Did you mean `items`?" in errors()
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        database = {"url": f"postgresql://me@127.0.0.1:{closed.getsockname()[1]}/a"}
        for part in ("dagster", "ledger"):
            site.resources("places", **{part: {"database": database}})
            assert f"`{part}.database`" in errors()
