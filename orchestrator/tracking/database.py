"""Looks after the workspace's own `mlflow.db`, in the ways that MLflow's API cannot."""

import shutil
import sqlite3
import uuid
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from dabench.errors import InputError

REBUILD = "Delete it, then run `dabench sync NAME` for each grid."
PATIENCE_SECONDS = 60  # another process may be writing
NOT_DAMAGE = sqlite3.SQLITE_BUSY, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY
# MLflow stores absolute addresses of artifacts in these columns.
ADDRESSES = {
    "experiments": "artifact_location",
    "runs": "artifact_uri",
    "logged_models": "artifact_location",
    "model_versions": "storage_location",
}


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
    if not is_intact:
        raise InputError(f"{database} is damaged. {REBUILD}")


def follow_move(database: Path) -> None:
    """After a workspace was moved or copied, point MLflow at the artifacts in their new place."""
    new = f"{(database.parent / 'mlartifacts').as_uri()}/"
    try:
        with closing(sqlite3.connect(database, PATIENCE_SECONDS)) as connection, connection:
            locations = connection.execute(
                "SELECT artifact_location FROM experiments "
                "WHERE artifact_location LIKE 'file:%/mlartifacts/%'"
            )
            for old in {f"{location.rpartition('/')[0]}/" for (location,) in locations} - {new}:
                for table, column in ADDRESSES.items():
                    connection.execute(
                        f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                        f"WHERE substr({column}, 1, length(:old)) = :old",
                        {"old": old, "new": new},
                    )
    except sqlite3.DatabaseError as error:
        # A read-only copy can still be looked at. Only its artifacts stay at the old address.
        if getattr(error, "sqlite_errorcode", None) != sqlite3.SQLITE_READONLY:
            raise InputError(f"Cannot use {database}: {error}.") from error
