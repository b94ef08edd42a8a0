"""Where a store is: a file's path or a server's URL. Passwords never leave this module as text."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

import peewee

from sstudy.errors import StoreError, require_extra

DEFAULT_FILE = "sstudy.db"
Location = str | os.PathLike[str] | None

_CONNECT_SECONDS = 5
_DEFAULT_PORTS = {
    "postgresql": 5432,
    "postgres": 5432,
    "cockroachdb": 26257,
    "crdb": 26257,
    "mysql": 3306,
    "mariadb": 3306,
}
_URL_FORM = "postgresql://USER:PASSWORD@HOST:PORT/NAME, or the same with cockroachdb or mysql"
# Without these, a server that vanishes leaves a query waiting for hours.
_KEEPALIVE = {"keepalives_idle": 30, "keepalives_interval": 10, "tcp_user_timeout": 60_000}
_MYSQL_PATIENCE = {"read_timeout": 300, "write_timeout": 300}


@dataclass(frozen=True)
class Address:
    shown: str
    """The address without its password."""
    database: peewee.Database = field(repr=False)
    file: Path | None = None


def parse_address(location: Location, *, create: bool = False) -> Address:
    """Read a path or URL; None means `SSTUDY_DB`, or else ./sstudy.db."""
    if location is None:
        location = os.environ.get("SSTUDY_DB") or DEFAULT_FILE
    if not isinstance(location, str | os.PathLike):
        raise StoreError(f"A store is a path or a URL; got a {type(location).__name__}.")
    text = os.fspath(location)
    scheme, is_url, rest = text.strip().partition("://")
    if not is_url:
        return _file_address(text, create)
    scheme = scheme.lower().partition("+")[0]
    if scheme == "sqlite":
        return _file_address(unquote(rest.removeprefix("/")), create)
    if scheme not in _DEFAULT_PORTS:
        raise StoreError(f"The store's URL has an unknown scheme. The form is {_URL_FORM}.")
    return _server_address(scheme, rest)


def _file_address(text: str, create: bool) -> Address:
    if re.search(r"password\s*=|:[^/]*@|^(postgres\w*|mysql|mariadb|cockroachdb|crdb):", text):
        raise StoreError(
            f"The store's address is neither a path nor a URL. The form is {_URL_FORM}."
        )
    if text in ("", ":memory:"):
        raise StoreError("A store must be a file or a server, so that it outlives the run.")
    file = Path(text).expanduser().absolute()
    # The short timeout hands waiting to our own retries, which Ctrl-C can end.
    # Results keep their connection, and read through it from any thread.
    options: dict[str, Any] = {
        "timeout": 0.25,
        "uri": True,
        "thread_safe": False,
        "check_same_thread": False,
    }
    uri = f"{file.as_uri()}?mode={'rwc' if create else 'rw'}"
    return Address(str(file), peewee.SqliteDatabase(uri, **options), file)


def _server_address(scheme: str, rest: str) -> Address:
    # Cut at the last @, so that a password with an unescaped @, / or # is not taken for the host.
    before_query = re.split(r"/[^/@?]*\?\w+=|\?password=", rest)[0]
    credentials = before_query.rpartition("@")[0]
    user, _, password = map(unquote, credentials.partition(":"))
    try:
        url = urlsplit("//" + rest.removeprefix(credentials).removeprefix("@"))
        port = url.port or _DEFAULT_PORTS[scheme]
    except ValueError:
        raise StoreError(
            f"The store's URL has a bad host or port. The form is {_URL_FORM}."
        ) from None
    name = unquote(url.path.lstrip("/"))
    if not name:
        raise StoreError(f"The store's URL names no database. The form is {_URL_FORM}.")
    host = unquote(url.hostname or "")
    given = {"user": user, "password": password, "host": host, "port": port}
    options: dict[str, Any] = {key: value for key, value in given.items() if value}
    for key, value in parse_qsl(url.query):
        options[key] = int(value) if key.endswith("_timeout") and value.isdigit() else value
    options.setdefault("connect_timeout", _CONNECT_SECONDS)
    shown = f"{scheme}://{user}{'@' if user else ''}{host}:{port}/{name}"
    if scheme in ("mysql", "mariadb"):
        require_extra("pymysql", "mysql")
        options = _MYSQL_PATIENCE | {"charset": "utf8mb4"} | options
        return Address(shown, peewee.MySQLDatabase(name, **options))
    options = _KEEPALIVE | {"application_name": "sstudy", "client_encoding": "utf8"} | options
    return Address(shown, peewee.PostgresqlDatabase(name, **options))
