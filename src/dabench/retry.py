"""How often anything is tried that may work the next time: a download, Ray's start or a trial."""

import time
from collections.abc import Iterator

RETRIES = 5
FIRST_PAUSE = 0.2  # seconds; each further pause is twice as long


def tries() -> Iterator[None]:
    yield
    for retry in range(RETRIES):
        time.sleep(FIRST_PAUSE * 2**retry)
        yield
