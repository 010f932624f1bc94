"""Downloads a file from one of its addresses. A broken transfer goes on from where it stopped."""

import hashlib
from pathlib import Path

import requests
from tqdm import tqdm

from dabench.datasets.store.integrity import file_digest
from dabench.datasets.suite import PublishedFile
from dabench.errors import InputError
from dabench.retry import tries

TIMEOUT = 30
CHUNK = 2**20
START = 1024  # bytes that are enough to tell a web page from a file
AS_STORED = {"Accept-Encoding": "identity"}  # a range of compressed bytes could not be appended


class NotDownloaded(InputError):
    """No address gave the file."""


def download(file: PublishedFile, folder: Path) -> Path:
    """Only a complete, checked file gets its name. A part of one stays for the next try."""
    path = folder / file.name
    if path.exists() and _has_checksum(path, file):
        return path
    folder.mkdir(parents=True, exist_ok=True)
    failures: dict[str, str] = {}
    for _ in tries():
        for url in file.urls:
            try:
                _Transfer(file, url, folder).finish().replace(path)
            except (requests.RequestException, ValueError) as error:
                failures[url] = cause_of(error)
            else:
                for part in folder.glob(f"{file.name}.*.part*"):
                    part.unlink()
                return path
    tried = "".join(f"\n  {url}: {cause}" for url, cause in failures.items())
    raise NotDownloaded(f"Could not download {file.name}:{tried}")


def peek(url: str) -> bytes:
    """The first bytes that an address gives."""
    with requests.get(url, headers=AS_STORED, stream=True, timeout=TIMEOUT) as response:
        response.raise_for_status()
        return next(response.iter_content(START), b"")


def refuse_page(start: bytes) -> None:
    """A file without a checksum has no other guard against an error page."""
    if not start or b"<html" in start.lower() or b"<!doctype html" in start.lower():
        raise ValueError("the server sent a web page or nothing, not the file")


def cause_of(error: Exception) -> str:
    if isinstance(error, requests.HTTPError) and error.response is not None:
        return f"the server answered {error.response.status_code}"
    if isinstance(error, requests.exceptions.ChunkedEncodingError):
        return "the transfer was cut short"
    if isinstance(error, requests.ConnectionError | requests.Timeout):
        return "no connection"
    return str(error)


class _Transfer:
    """What one address has sent of a file, and the server's tag for that edition of it."""

    def __init__(self, file: PublishedFile, url: str, folder: Path) -> None:
        self._file, self._url = file, url
        name = f"{file.name}.{hashlib.sha256(url.encode()).hexdigest()[:8]}.part"
        self._part, self._tag = folder / name, folder / f"{name}-tag"

    def finish(self) -> Path:
        while True:
            had = self._size
            try:
                self._receive()
                self._check()
                return self._part
            except requests.RequestException:
                if self._size <= had:  # a transfer that got further is not a failed try
                    raise
            except ValueError:
                self._discard()
                raise

    @property
    def _size(self) -> int:
        return self._part.stat().st_size if self._part.exists() else 0

    def _receive(self) -> None:
        # With neither a tag nor a checksum, parts of two editions could be joined unnoticed.
        tag = self._tag.read_text() if self._tag.exists() else ""
        rest = {"Range": f"bytes={self._size}-"} | ({"If-Range": tag} if tag else {})
        headers = AS_STORED | (rest if self._size and (tag or self._file.checksum) else {})
        with requests.get(self._url, headers=headers, stream=True, timeout=TIMEOUT) as response:
            if response.status_code == requests.codes.range_not_satisfiable:
                self._discard()
            response.raise_for_status()
            self._write(response)

    def _write(self, response: requests.Response) -> None:
        stated = response.headers
        if not (self._file.checksum or "Content-Length" in stated or "Transfer-Encoding" in stated):
            raise ValueError("the server states no length, so a cut transfer would pass for whole")
        is_rest = response.status_code == requests.codes.partial_content
        if is_rest and not stated.get("Content-Range", "").startswith(f"bytes {self._size}-"):
            raise ValueError("the server sent another part of the file than was asked for")
        if not is_rest:
            self._discard()
            self._tag.write_text(stated.get("ETag") or stated.get("Last-Modified", ""))
        total = self._size + int(stated["Content-Length"]) if "Content-Length" in stated else None
        bar = tqdm(
            None,
            self._file.name,
            total,
            initial=self._size,
            unit="B",
            unit_scale=True,
            disable=None,
        )
        with bar, self._part.open("ab") as part:
            for chunk in response.iter_content(CHUNK):
                bar.update(part.write(chunk))

    def _check(self) -> None:
        with self._part.open("rb") as part:
            refuse_page(part.read(START))
        if not _has_checksum(self._part, self._file):
            raise ValueError("the checksum differs")

    def _discard(self) -> None:
        self._part.unlink(missing_ok=True)
        self._tag.unlink(missing_ok=True)


def _has_checksum(path: Path, file: PublishedFile) -> bool:
    algorithm, _, digest = (file.checksum or "").partition(":")
    return not digest or file_digest(path, algorithm) == digest
