"""A publisher's file from its mirrors. Only a whole, checked transfer is kept."""

import sys
import time
from pathlib import Path

import pooch

from dabench.datasets.suite import PublishedFile
from dabench.errors import InputError

PAUSES = (0.0, 1.0, 4.0)  # seconds before each round of the mirrors
TIMEOUT = 30


def download(file: PublishedFile, folder: Path) -> Path:
    pooch.get_logger().setLevel("ERROR")
    failures: dict[str, str] = {}
    for pause in PAUSES:
        time.sleep(pause)
        for url in file.urls:
            try:
                return Path(pooch.retrieve(url, file.checksum, file.name, folder, None, _fetch))
            except (OSError, ValueError) as error:
                failures[url] = _cause(error)
    tried = "".join(f"\n  {url}: {cause}" for url, cause in failures.items())
    raise InputError(f"Could not download {file.name}:{tried}")


def _fetch(url: str, path: str, registry: object) -> None:
    pooch.HTTPDownloader(progressbar=sys.stderr.isatty(), timeout=TIMEOUT)(url, path, registry)
    with Path(path).open("rb") as file:
        start = file.read(1024).lower()
    # Not every file has a checksum that would tell.
    if not start or b"<html" in start or b"<!doctype html" in start:
        raise ValueError("the server sent a web page or nothing, not the file")


def _cause(error: Exception) -> str:
    import requests

    if isinstance(error, requests.HTTPError):
        return f"the server answered {error.response.status_code}"
    if isinstance(error, requests.exceptions.ChunkedEncodingError):
        return "the transfer was cut short"
    if isinstance(error, requests.ConnectionError | requests.Timeout):
        return "no connection"
    return str(error).split(" Deleted download")[0]
