"""Throwaway database servers on loopback."""

import os
import shutil
import subprocess
import tempfile
import uuid
from contextlib import closing, suppress
from pathlib import Path
from urllib.parse import quote

import psutil
import psycopg2
import pymysql

from support.project import wait_until
from support.requirements import free_port, program, require_loopback_only

PASSWORD = "s3cret@/#:word"


def kill_tree(root):
    """End a process that we started, with all its descendants, as a power cut would."""
    if root.poll() is None:
        descendants = psutil.Process(root.pid).children(recursive=True)
        for process in [root, *descendants]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        root.wait()


class Server:
    scheme: str
    user = "tester"
    password = PASSWORD

    def __init__(self):
        self.port = free_port()
        self.folder = Path(tempfile.mkdtemp(prefix="sstudy-server-"))
        # PostgreSQL and MariaDB refuse to run as root.
        self._owner = {"user": "nobody"} if os.geteuid() == 0 else {}
        if self._owner:
            shutil.chown(self.folder, "nobody")

    def __enter__(self):
        self.initialise()
        self.start()
        return self

    def __exit__(self, *exception):
        self.kill()
        shutil.rmtree(self.folder)

    def initialise(self):
        pass

    def start(self):
        self._process = None
        wait_until(self._answers)

    def kill(self):
        kill_tree(self._process)

    def new_database(self):
        name = f"d{uuid.uuid4().hex}"
        self.execute(f"CREATE DATABASE {name}")
        login = self.user + (f":{quote(self.password, safe='')}" if self.password else "")
        return f"{self.scheme}://{login}@127.0.0.1:{self.port}/{name}"

    def execute(self, sql):
        with closing(self.connect()) as connection:
            connection.cursor().execute(sql)

    def _launch(self, *command):
        with (self.folder / "log").open("a") as log:
            return subprocess.Popen(command, cwd=self.folder, stdout=log, stderr=log, **self._owner)

    def _answers(self):
        # A start just after a kill fails while the old processes still hold their files.
        if self._process is None or self._process.poll() is not None:
            self._process = self._launch(*self.command())
        with suppress(psycopg2.OperationalError, pymysql.OperationalError):
            self.execute("SELECT 1")
            return True


class PostgreSQL(Server):
    scheme = "postgresql"

    def initialise(self):
        (self.folder / "password").write_text(PASSWORD)
        options = ["--pwfile=password", "--auth=scram-sha-256", "--encoding=UTF8", "--no-sync"]
        assert self._launch(program("initdb"), "-U", self.user, *options, "data").wait() == 0

    def command(self):
        return program("postgres"), "-D", "data", "-h", "127.0.0.1", f"-p{self.port}", "-k", ""

    def connect(self):
        connection = psycopg2.connect(
            host="127.0.0.1", port=self.port, user=self.user, password=PASSWORD, dbname="postgres"
        )
        connection.autocommit = True
        return connection


class CockroachDB(Server):
    scheme = "cockroachdb"
    user, password = "root", ""
    connect = PostgreSQL.connect

    def initialise(self):
        require_loopback_only("CockroachDB")
        self._owner = {}

    def command(self):
        addresses = [f"--listen-addr=127.0.0.1:{self.port}", "--http-addr=127.0.0.1:0"]
        return program("cockroach"), "start-single-node", "--insecure", "--store=data", *addresses


class MariaDB(Server):
    scheme = "mysql"

    def initialise(self):
        self._options = ["--no-defaults", f"--datadir={self.folder / 'data'}"]
        program("mariadbd")
        installing = [program("mariadb-install-db"), *self._options, "--skip-test-db"]
        assert self._launch(*installing).wait() == 0
        grant = f"GRANT ALL ON *.* TO {self.user}@'127.0.0.1' IDENTIFIED BY '{PASSWORD}';\n"
        (self.folder / "grant.sql").write_text(grant)

    def command(self):
        network = ["--bind-address=127.0.0.1", f"--port={self.port}", "--skip-name-resolve"]
        files = [f"--socket={self.folder / 'socket'}", f"--init-file={self.folder / 'grant.sql'}"]
        return program("mariadbd"), *self._options, *network, *files

    def connect(self):
        return pymysql.connect(host="127.0.0.1", port=self.port, user=self.user, password=PASSWORD)


SERVERS = {"postgresql": PostgreSQL, "cockroachdb": CockroachDB, "mariadb": MariaDB}
