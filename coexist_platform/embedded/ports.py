"""Reserves loopback ports, so that they are still free when a starting server binds them."""

import random
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, cycle, islice

import httpx

from coexist_platform.core.errors import CoexistError

HOST = "127.0.0.1"

# Ports from 32768 up are ephemeral: the OS may assign them to any program.
_SPARE_PORTS = range(20_000, 30_000)
_spare_ports = cycle(random.SystemRandom().sample(_SPARE_PORTS, len(_SPARE_PORTS)))


@contextmanager
def reserved_port(*wanted: int | None) -> Iterator[int]:
    """Reserve the first free port in `wanted`, or else a spare one, against other projects."""
    for port in chain(filter(None, wanted), islice(_spare_ports, len(_SPARE_PORTS))):
        # The UDP port of the same number is the lock, which leaves TCP's to the server.
        with socket.socket(type=socket.SOCK_DGRAM) as lock:
            if _binds(lock, port) and is_free(port):
                yield port
                return
    place = f"Ports {_SPARE_PORTS[0]} to {_SPARE_PORTS[-1]} of {HOST}"
    raise CoexistError(place, "None can be listened on.", "Free some, and try again.")


def free_port() -> int:
    """A free port for another process to reserve. Each call returns a different one."""
    with reserved_port() as port:
        return port


def is_free(port: int) -> bool:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        return _binds(probe, port)


def accepts(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def answers(port: int, path: str, authorization: str) -> bool:
    """Whether the server answers with that authorization. Raises if it answers without it too."""
    url = f"http://{HOST}:{port}{path}"
    try:
        if not accepts(port):
            return False
        if httpx.get(url, trust_env=False).is_success:
            remedy = "Please report it, with the versions from `pip list`."
            raise CoexistError(url, "This server does not ask for its credentials.", remedy)
        return httpx.get(url, headers={"Authorization": authorization}, trust_env=False).is_success
    except httpx.HTTPError:
        return False


def _binds(probe: socket.socket, port: int) -> bool:
    try:
        probe.bind((HOST, port))
    except OSError:
        return False
    return True
