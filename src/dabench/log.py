"""The logger `dabench`, which gets every warning and prints it on standard error."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager


class _Printer(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        _outlets[-1](record.getMessage())


def _to_standard_error(warning: str) -> None:
    print(f"Warning: {warning}", file=sys.stderr)


_outlets: list[Callable[[str], object]] = [_to_standard_error]
log = logging.getLogger("dabench")
log.addHandler(_Printer(logging.WARNING))
log.propagate = False


@contextmanager
def warnings_to(outlet: Callable[[str], object]) -> Iterator[None]:
    """Inside the block, `outlet` shows the warnings in place of standard error."""
    _outlets.append(outlet)
    try:
        yield
    finally:
        _outlets.remove(outlet)


@contextmanager
def reworded(change: Callable[[str], str | None]) -> Iterator[None]:
    """Inside the block, `change` gives each warning's text, or None to withhold it."""

    def passes(record: logging.LogRecord) -> bool:
        record.msg, record.args = change(record.getMessage()), ()
        return record.msg is not None

    log.filters.insert(0, passes)
    try:
        yield
    finally:
        log.removeFilter(passes)
