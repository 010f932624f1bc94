"""Looks after the workspace's own `mlflow.db` as a file. Its tables are MLflow's business."""

import re
import shutil
import sqlite3
import uuid
from collections.abc import Callable, Iterable
from contextlib import closing
from pathlib import Path

from dabench.errors import InputError

REBUILD = "Delete it, then run `dabench sync NAME` for each grid."
PATIENCE_SECONDS = 60  # another process may be writing
NOT_DAMAGE = sqlite3.SQLITE_BUSY, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY


def create_whole(database: Path, create: Callable[[Path], object]) -> None:
    """MLflow makes its tables one by one, and cannot go on from where a kill has stopped it."""
    if database.exists():
        return
    shutil.rmtree(scratch := database.parent / ".locks" / "new-database", ignore_errors=True)
    scratch.mkdir(parents=True)
    # MLflow remembers each name that it has opened, and would not create that one again.
    create(new := scratch / f"{uuid.uuid4().hex}.db")
    new.replace(database)
    shutil.rmtree(scratch)


def check_database(database: Path) -> None:
    """MLflow retries a damaged database for minutes, or fails on it much later."""
    if not database.exists():
        return
    try:
        with closing(sqlite3.connect(database, PATIENCE_SECONDS)) as connection:
            is_intact = connection.execute("PRAGMA quick_check(1)").fetchall() == [("ok",)]
    except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
        if getattr(error, "sqlite_errorcode", None) in NOT_DAMAGE:
            raise InputError(f"Cannot use {database}: {error}.") from error
        is_intact = False
    if not (is_intact and database.stat().st_size):
        raise InputError(f"{database} is damaged. {REBUILD}")


def follow_move(database: Path, addresses: Iterable[str]) -> None:
    """MLflow keeps the absolute addresses of artifacts, and has no call that changes them.

    So after a workspace was moved or copied, this restores a dump that has the new address.
    """
    new = f"{(database.parent / 'mlartifacts').as_uri()}/"
    found = (re.match("file:.*/mlartifacts/", address) for address in addresses)
    for old in {match[0] for match in found if match} - {new}:
        with (
            closing(sqlite3.connect(database, PATIENCE_SECONDS)) as stored,
            closing(sqlite3.connect(":memory:")) as mended,
        ):
            mended.executescript("\n".join(stored.iterdump()).replace(old, new))
            try:
                mended.backup(stored)
            except sqlite3.OperationalError as error:
                # A read-only copy can still be looked at. Its artifacts stay at the old address.
                if error.sqlite_errorcode != sqlite3.SQLITE_READONLY:
                    raise
