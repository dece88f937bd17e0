"""A real PostgreSQL on loopback. A test process starts one when its first test asks for it."""

import os
import shutil
import socket
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

import psycopg
import pytest

from forelight.studies import cluster_tools


class Postgres:
    def __init__(self, folder):
        cluster_tools.install(*cluster_tools.POSTGRES)
        self._folder, self._prefix, self._user = folder, cluster_tools.POSTGRES[1], None
        if os.geteuid() == 0:  # It refuses to run as root, and nobody else may be able to read root's folders.
            self._prefix, self._user = shutil.copytree(self._prefix, folder / "programs", symlinks=True), "nobody"
            shutil.chown(folder, self._user)
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self._port = listener.getsockname()[1]
        self._run("initdb", "--username=forelight", "--auth=trust", "--no-sync", "--encoding=UTF8", "--no-locale")

    def start(self):
        options = f"-h 127.0.0.1 -p {self._port} -c unix_socket_directories= -c fsync=off"
        self._run("pg_ctl", "start", "--log=log", f"--options={options}")

    def stop(self):
        self._run("pg_ctl", "stop", "--mode=immediate")

    def new_url(self):
        server, name = f"postgresql://forelight@127.0.0.1:{self._port}", f"test_{uuid4().hex}"
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{server}/{name}"

    def _run(self, program, *arguments):
        command = [self._prefix / "bin" / program, "--pgdata=data", *arguments]
        result = subprocess.run(command, cwd=self._folder, user=self._user, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr


@pytest.fixture(scope="session")
def postgres():
    with TemporaryDirectory(prefix="forelight-postgres-") as folder:
        server = Postgres(Path(folder))
        server.start()
        yield server
        server.stop()
