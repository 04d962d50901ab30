"""A MariaDB or MySQL server of a test's own."""

import getpass
import os
import secrets
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import pymysql

from coexist_platform.embedded.ports import accepts, free_port
from coexist_platform.embedded.server import Server

MARIADBD = shutil.which("mariadbd", path=f"{os.environ['PATH']}:/usr/sbin")
MYSQLD = shutil.which("mysqld", path=Path(__file__).parents[2] / ".mysql" / "bin")
"""Where `make mysql` puts it. A `mysqld` on the path may be MariaDB's."""


class Running(NamedTuple):
    port: int
    password: str

    def connect(self, **choices):
        address = {"host": "127.0.0.1", "port": self.port, "user": "erp", "password": self.password}
        return pymysql.connect(**address, autocommit=True, charset="utf8mb4", **choices)

    def address(self, database=""):
        return {"url": f"mysql://erp@127.0.0.1:{self.port}/{database}", "password": self.password}


@contextmanager
def running(kind, folder, *options):
    server, found = Server(folder, kind, 0), Running(free_port(), secrets.token_hex(8))
    place = ["--no-defaults", f"--user={getpass.getuser()}", f"--datadir={server.folder / 'data'}"]
    if kind == "mariadb":
        setup, command = ["mariadb-install-db", *place, "--skip-test-db"], [MARIADBD, *place]
    else:
        setup, command = [MYSQLD, *place, "--initialize"], [MYSQLD, *place, "--mysqlx=OFF"]
        command += ["--gtid-mode=ON", "--enforce-gtid-consistency", "--performance-schema=ON"]
    server.folder.mkdir(parents=True, exist_ok=True)
    subprocess.run(setup, check=True, capture_output=True)
    (account := server.folder / "account.sql").write_text(
        f"CREATE USER erp@'127.0.0.1' IDENTIFIED BY '{found.password}';\n"
        "GRANT ALL ON *.* TO erp@'127.0.0.1' WITH GRANT OPTION;\n"
    )
    command += [f"--port={found.port}", "--bind-address=127.0.0.1", "--socket=socket"]
    command += [f"--init-file={account}", "--skip-name-resolve", "--sql-mode=", "--server-id=1"]
    command += ["--log-bin=binlog", "--binlog-format=ROW", "--sync-binlog=0"]
    command += ["--innodb-flush-log-at-trx-commit=0", *options]
    server.start(command, found.port, lambda: accepts(found.port) and _admits(found))
    try:
        yield found
    finally:
        server.stop()


def _admits(server):
    try:
        server.connect().close()
    except pymysql.Error:
        return False
    return True
