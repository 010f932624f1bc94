"""Limits the decoded pixels that all threads hold, so that more cores need no more memory."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager


class PixelBudget:
    def __init__(self, pixels: int) -> None:
        self._total = self._left = pixels
        self._returned = threading.Condition()

    def exceeded(self) -> ValueError:
        return ValueError(f"larger than {self._total // 10**6} megapixels; shrink it")

    @contextmanager
    def holding(self, pixels: int) -> Iterator[None]:
        """Waits until the budget has that many pixels free."""
        if pixels > self._total:
            raise self.exceeded()
        with self._returned:
            self._returned.wait_for(lambda: self._left >= pixels)
            self._left -= pixels
        try:
            yield
        finally:
            with self._returned:
                self._left += pixels
                self._returned.notify_all()
