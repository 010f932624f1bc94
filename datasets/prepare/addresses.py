"""`make addresses`: asks every address of the built-in suites whether it still gives its file."""

import argparse
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import requests

from dabench.datasets.prepare.download import cause_of, download, peek, refuse_page
from dabench.datasets.prepare.prepare import Options, prepare_each
from dabench.datasets.registry import built_in_suites
from dabench.datasets.suite import PublishedFile, Suite
from dabench.errors import InputError


def main() -> None:
    suites = built_in_suites()
    parser = argparse.ArgumentParser(
        "python -m dabench.datasets.prepare.addresses", description=__doc__
    )
    parser.add_argument("--suite", action="append", choices=suites, help="only this; repeatable")
    parser.add_argument(
        "--whole",
        action="store_true",
        help="download each file, and check its checksum or a mirror's fingerprints",
    )
    options = parser.parse_args()
    if failed := check((suites[name] for name in options.suite or suites), options.whole):
        sys.exit(f"Addresses that failed: {failed}.")


def check(suites: Iterable[Suite], whole: bool) -> int:
    """Prints a line per address, and returns how many failed."""
    failed = 0
    for suite in suites:
        for url, ask in dict(_questions(suite, whole)).items():
            try:
                ask()
                print(f"ok      {suite.name}  {url}", flush=True)
            except (requests.RequestException, ValueError, InputError) as error:
                cause = cause_of(error).rpartition(f"{url}: ")[2]
                print(f"FAILED  {suite.name}  {url}: {cause}", flush=True)
                failed += 1
    return failed


def _questions(suite: Suite, whole: bool) -> Iterator[tuple[str, Callable[[], object]]]:
    for domain in suite.domains:
        files = *domain.files, *domain.mirrors
        for file in files:
            for url in file.urls:
                yield url, partial(_ask_whole, suite, file, url) if whole else partial(_ask, url)
        for page in filter(None, [domain.homepage, *(file.page for file in files)]):
            yield page, partial(peek, page)


def _ask(url: str) -> None:
    refuse_page(peek(url))


def _ask_whole(suite: Suite, file: PublishedFile, url: str) -> None:
    mirrored = [domain for domain in suite.domains if file in domain.mirrors]
    with tempfile.TemporaryDirectory() as scratch:
        path = download(replace(file, urls=(url,)), Path(scratch))
        names = [domain.name for domain in mirrored]
        outcomes = [*prepare_each(suite, names, Path(scratch, "data"), path, Options())]
    for domain, outcome in zip(mirrored, outcomes, strict=True):
        if isinstance(outcome, InputError):
            raise outcome
        if outcome.fingerprint != domain.fingerprint:
            raise ValueError(f"its {domain.name} lacks the fingerprint of the published set")


if __name__ == "__main__":
    main()
