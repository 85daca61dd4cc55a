"""Finding, opening and migrating the database."""

import contextlib
import json
import os
import re
import sqlite3
import threading
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from mmt_ray.errors import InputError, first_line
from mmt_ray.files import absolute, is_url
from mmt_ray.store.tables import REVISION

DEFAULT_FOLDER = ".mmt-ray"
_MIGRATION_LOCK = 0x6D6D74
_ALEMBIC_IN_USE = threading.Lock()  # it keeps its connection in a global
_MISTYPED_URL = re.compile(r"^[\w+.-]{2,}:.*@|\bpassword\s*=")
_LASTING_SQLITE_FAULTS = (sqlite3.SQLITE_READONLY, sqlite3.SQLITE_ERROR)
_UNREADABLE = "The store's URL cannot be read. Write postgresql://user@host:port/database."


def locate(store: str | Path | None) -> sa.URL:
    """The database for a folder, a SQLite file or a URL. By default MMT_RAY_STORE, or else ./.mmt-ray/."""
    text = str(store or os.environ.get("MMT_RAY_STORE") or DEFAULT_FOLDER)
    if not is_url(text):
        if _MISTYPED_URL.search(text):  # as a folder's name, its password would be printed
            raise InputError(_UNREADABLE)
        path = Path(absolute(text))
        url = sa.URL.create(
            "sqlite", database=str(path if path.is_file() or path.suffix == ".db" else path / "store.db")
        )
    else:
        try:
            url = sa.make_url(text)
        except (sa.exc.ArgumentError, ValueError):
            raise InputError(_UNREADABLE) from None
    if url.get_backend_name() in ("postgres", "postgresql"):
        if text.count("@") > 1:  # part of the password could be read as the host or the database
            raise InputError("The store's URL holds more than one @. Put the password in PGPASSWORD, or write %40.")
        return url.set(drivername="postgresql")
    if url.get_backend_name() == "sqlite" and not url.host and url.database not in (None, "", ":memory:"):
        return url.set(database=absolute(str(url.database)))
    raise InputError("The store must be a folder, sqlite:///FILE or postgresql://user@host:port/database.")


def sqlite_file(url: sa.URL) -> Path | None:
    return Path(str(url.database)) if url.get_backend_name() == "sqlite" else None


def without_secrets(url: sa.URL) -> str:
    """What may be printed, or passed to a job."""
    if path := sqlite_file(url):
        return str(path)
    query = {key: value for key, value in url.query.items() if "password" not in key.lower()}
    return sa.URL.create(url.drivername, url.username, None, url.host, url.port, url.database, query).render_as_string()


def connect(url: sa.URL) -> sa.Engine:
    """An engine for a database that is at the current schema."""
    with contextlib.ExitStack() as on_failure:
        try:
            engine = _sqlite(url) if sqlite_file(url) else _postgresql(url)
            on_failure.callback(engine.dispose)
            with engine.connect() as connection:
                current = _revision(connection)
            if current != REVISION:
                migrate(engine)
        except (sa.exc.DBAPIError, OSError) as error:
            cure = "Check the path" if sqlite_file(url) else "Check the URL, and PGPASSWORD"
            raise InputError(f"Cannot open the store {without_secrets(url)}: {reason(error)}. {cure}.") from None
        on_failure.pop_all()
    return engine


def insert(engine: sa.Engine, table: sa.Table) -> sqlite.Insert | postgresql.Insert:
    """An insert that knows `on_conflict_do_nothing`."""
    return sqlite.insert(table) if engine.name == "sqlite" else postgresql.insert(table)


def reason(error: Exception) -> str:
    """The database's own words, without the statement."""
    return first_line(getattr(error, "orig", error))


def is_outage(error: BaseException) -> bool:
    """Whether waiting may help."""
    if not isinstance(error, sa.exc.DBAPIError):
        return False
    if getattr(error.orig, "sqlite_errorcode", 0) & 0xFF in _LASTING_SQLITE_FAULTS:
        return False
    return error.connection_invalidated or isinstance(error, sa.exc.OperationalError | sa.exc.InterfaceError)


def storable(text: str) -> str:
    """Text with escapes for what a database refuses: NUL, and bytes that were not UTF-8."""
    return text.encode(errors="backslashreplace").decode().replace("\0", r"\x00")


def _strict_json(value: Any) -> str:
    """JSON has no NaN or infinity, and PostgreSQL holds to that. They become null."""
    return json.dumps(json.loads(json.dumps(value), parse_constant=lambda _: None))


def _engine(url: sa.URL, **options: Any) -> sa.Engine:
    return sa.create_engine(url, hide_parameters=True, json_serializer=_strict_json, **options)


def _sqlite(url: sa.URL) -> sa.Engine:
    Path(str(url.database)).parent.mkdir(parents=True, exist_ok=True)
    engine = _engine(url, connect_args={"timeout": 60})

    @sa.event.listens_for(engine, "connect")
    def enforce_foreign_keys(connection: Any, _: object) -> None:
        connection.execute("PRAGMA foreign_keys = ON")

    return engine


def _postgresql(url: sa.URL) -> sa.Engine:
    timeouts = {"connect_timeout": 10, "tcp_user_timeout": 30_000}
    try:
        return _engine(url.set(drivername="postgresql+psycopg"), connect_args=timeouts, pool_pre_ping=True)
    except ImportError as error:
        raise InputError("A PostgreSQL store needs psycopg. Run: pip install 'psycopg[binary]'") from error


def _revision(connection: sa.Connection) -> str | None:
    if not sa.inspect(connection).has_table("alembic_version"):
        return None
    revision: str | None = connection.scalar(sa.text("SELECT version_num FROM alembic_version"))
    if revision is not None and not re.fullmatch(r"\d{4}", revision):
        raise InputError("This database belongs to another program. Give the store a database of its own.")
    if revision is not None and revision > REVISION:
        raise InputError("This store was written by a later mmt-ray. Upgrade to open it.")
    return revision


def migrate(engine: sa.Engine) -> None:
    """Bring the schema up to date, in one transaction. Of several who try at once, the others wait."""
    from alembic import command, config

    settings = config.Config()
    settings.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
    with _ALEMBIC_IN_USE, engine.begin() as connection:
        lock = "BEGIN IMMEDIATE" if engine.name == "sqlite" else f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK})"
        connection.exec_driver_sql(lock)
        settings.attributes["connection"] = connection
        command.upgrade(settings, "head")
