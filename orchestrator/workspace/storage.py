"""A local, shared or S3 folder in which a file is written whole or not at all."""

import errno
import hashlib
import os
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from platformdirs import user_cache_path

from dabench.atomic import is_staged, staged_beside, write_whole
from dabench.errors import InputError


class StorageError(InputError):
    """A folder could not be read or written."""


class DiskFull(StorageError):
    """The disk has no space left, so writing again will not help."""


@dataclass(frozen=True)
class FileInfo:
    size: int  # bytes
    modified: float  # seconds since 1970, by the clock of the storage


def cache_folder(kind: str, uri: str) -> Path:
    """This machine's own folder for the files that go with a remote or shared folder."""
    root = Path(os.environ.get("DABENCH_CACHE") or user_cache_path("dabench"))
    return root.absolute() / ".cache" / f"{kind}-{hashlib.sha256(uri.encode()).hexdigest()[:16]}"


class Folder:
    def __init__(self, location: str | Path) -> None:
        import fsspec

        location = str(location)
        self.remote = "://" in location
        self.uri = _checked(location) if self.remote else str(Path(location).expanduser().resolve())
        try:
            # Listings must not be cached: other machines write here too.
            self._fs: Any = fsspec.filesystem(
                "s3" if self.remote else "file", use_listings_cache=False
            )
        except ImportError as error:
            raise InputError("S3 needs the `s3` extra. In a clone: pip install '.[s3]'") from error
        self._root = self.uri.removeprefix("s3://")

    def read(self, name: str) -> bytes | None:
        with self._explained(), suppress(FileNotFoundError):
            if self.remote:
                return self._fs.cat_file(self._path(name))
            return Path(self._path(name)).read_bytes()
        return None

    def read_many(self, names: list[str]) -> Iterable[bytes | None]:
        if not self.remote:
            return map(self.read, names)
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(32) as threads:
            return list(threads.map(self.read, names))

    def write(self, name: str, content: bytes) -> None:
        with self._explained():
            if self.remote:
                self._fs.pipe_file(self._path(name), content)
            else:
                write_whole(Path(self._path(name)), content)

    def create(self, name: str, content: bytes) -> bool:
        """Writes a file unless it exists. If several processes try, exactly one gets True."""
        with self._explained():
            try:
                if self.remote:
                    self._fs.pipe_file(self._path(name), content, mode="create")
                else:
                    write_whole(Path(self._path(name)), content, os.link)
            except OSError:
                # If the file exists, s3fs raises FileExistsError on AWS but another error on MinIO.
                if self.exists(name):
                    return False
                raise
        return True

    def exists(self, name: str) -> bool:
        with self._explained():
            return self._fs.exists(self._path(name))

    def names(self, folder: str = "") -> list[str]:
        with self._explained(), suppress(FileNotFoundError):
            paths = self._fs.ls(self._path(folder), detail=False)
            return sorted(path.rstrip("/").rpartition("/")[2] for path in paths)
        return []

    def age(self, name: str) -> float:
        """The seconds since a file was written, or 0 if it is gone."""
        with self._explained(), suppress(FileNotFoundError):
            return self.now() - self._fs.modified(self._path(name)).timestamp()
        return 0.0

    def now(self) -> float:
        """By the clock that dates the files. Those of the machines that write them may differ."""
        return time.time() + self._clock_lead

    @cached_property
    def _clock_lead(self) -> float:
        probe = staged_beside(Path("clock")).name
        try:
            self.write(probe, b"")
            with self._explained():
                lead = self._fs.modified(self._path(probe)).timestamp() - time.time()
            self.remove(probe)
        except StorageError:  # it may only be read
            return 0.0
        return lead

    def files(self, folder: str) -> dict[str, FileInfo]:
        """Every file below a folder, by the name that `read` takes. A link counts as one file."""
        with self._explained():
            if not self.remote:
                return dict(self._local_files(folder))
            return {
                path.removeprefix(f"{self._root}/"): FileInfo(
                    info["size"], info["LastModified"].timestamp()
                )
                for path, info in self._fs.find(f"{self._path(folder)}/", detail=True).items()
                if info["type"] == "file"
            }

    def staged_at_top(self) -> dict[str, FileInfo]:
        """`files` looks only into folders. S3 never shows a file that is not whole."""
        names = [] if self.remote else filter(is_staged, self.names())
        found = {}
        for name in names:
            with suppress(FileNotFoundError):
                info = Path(self._path(name)).stat()
                found[name] = FileInfo(info.st_size, info.st_mtime)
        return found

    def remove(self, name: str) -> None:
        with self._explained(), suppress(FileNotFoundError):
            self._fs.rm_file(self._path(name))

    def remove_empty_folders(self, folder: str) -> None:
        """Removes this folder and those below it, unless they hold a file. S3 has no folders."""
        if not self.remote and not Path(self._path(folder)).is_symlink():
            for path, _, _ in os.walk(self._path(folder), topdown=False):
                with suppress(OSError):
                    Path(path).rmdir()

    def download(self, name: str, destination: Path) -> None:
        with self._explained(written_to=destination):
            self._fs.get_file(self._path(name), str(destination))

    def upload(self, source: Path, name: str) -> None:
        with self._explained():
            self._fs.put_file(str(source), self._path(name))

    def _path(self, name: str) -> str:
        return f"{self._root}/{name}"

    def _local_files(self, folder: str) -> Iterator[tuple[str, FileInfo]]:
        entries = []
        with suppress(FileNotFoundError, NotADirectoryError):
            entries = list(os.scandir(self._path(folder)))
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                yield from self._local_files(f"{folder}/{entry.name}")
            else:
                with suppress(FileNotFoundError):  # another process has just removed it
                    found = entry.stat(follow_symlinks=False)
                    yield f"{folder}/{entry.name}", FileInfo(found.st_size, found.st_mtime)

    @contextmanager
    def _explained(self, written_to: Path | None = None) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # botocore's errors share no base class with the system's
            if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
                raise DiskFull(
                    f"The disk that holds {written_to or self.uri} is full. Free some space, "
                    "or move the folder to a larger disk, and run the same command again."
                ) from error
            raise StorageError(f"Cannot use {self.uri}: {error}") from error


def write_file(path: Path, content: bytes) -> None:
    """Write a file that the user asked for. A failed write leaves an earlier file as it was."""
    Folder(path.parent).write(path.name, content)


def _checked(uri: str) -> str:
    parts = urlsplit(uri)
    if parts.scheme != "s3":
        raise InputError(f"Give a folder or an s3:// URI, not a {parts.scheme}:// one.")
    if "@" in uri or parts.query:
        raise InputError(
            "An s3:// URI is a bucket and a path. Keep credentials out of it: "
            "give them in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, a profile or a role."
        )
    return uri.rstrip("/")
