"""A port that was chosen for a server is still its own when it comes to listen."""

import socket
import subprocess
import sys
from contextlib import ExitStack

import pytest

from coexist_platform.core.errors import CoexistError
from coexist_platform.embedded import ports
from coexist_platform.embedded.ports import HOST, free_port, reserved_port
from coexist_platform.embedded.server import Server


def test_spare_ports_are_distinct_and_below_those_that_the_system_hands_out():
    chosen = {free_port() for _ in range(500)}
    with ExitStack() as exits:
        strangers = [exits.enter_context(socket.create_server((HOST, 0))) for _ in range(100)]
        handed_out = [stranger.getsockname()[1] for stranger in strangers]
    assert len(chosen) == 500
    assert max(chosen) < min(handed_out)


def test_a_reserved_port_is_refused_to_another_process_and_open_to_its_server():
    def taken_elsewhere(wanted):
        program = f"with reserved_port({wanted}) as port: print(port)"
        imports = f"from {ports.__name__} import reserved_port"
        return int(subprocess.check_output([sys.executable, "-c", f"{imports}\n{program}"]))

    with reserved_port() as port:
        assert taken_elsewhere(port) != port
        socket.create_server((HOST, port)).close()
    assert taken_elsewhere(port) == port


def test_of_two_projects_that_start_together_one_gets_the_usual_port(tmp_path):
    usual = free_port()
    first, second = (Server(tmp_path / name, "kafka", usual) for name in "ab")
    with first.reserved_port() as one, second.reserved_port() as other:
        assert one == usual != other


def test_a_server_returns_to_its_port_unless_a_stranger_listens_there(tmp_path):
    server, before = Server(tmp_path, "sleeper", usual := free_port()), free_port()
    server.start(["sleep", "600"], before, lambda: True)
    server.stop()
    with server.reserved_port() as port:
        assert port == before
    with socket.create_server((HOST, before)), server.reserved_port() as port:
        assert port == usual


def test_having_no_port_is_told(monkeypatch):
    monkeypatch.setattr(ports, "is_free", lambda _: False)
    with pytest.raises(CoexistError, match=r"Ports 20000 to 29999 .* None can be listened on"):
        free_port()


def test_a_busy_port_gets_one_message(empty_site):
    with socket.create_server((HOST, 0)) as taken:
        port = taken.getsockname()[1]
        [message] = empty_site.run("demo", "--port", port, expect=2).stderr.splitlines()
    assert f"Port {port}: It is in use" in message
