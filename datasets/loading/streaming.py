"""Loads images from the store to the device, one batch ahead of the training step."""

from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
import torch
from torch import Tensor

from dabench.datasets.store.store import Store
from dabench.log import log


def send(tensor: Tensor, device: torch.device) -> Tensor:
    """Copies through pinned memory, because any other copy may wait for the GPU."""
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor


class Stream:
    """Reads rows as `Store.pixels` does, but in a thread and onto the device."""

    def __init__(self, store: Store, device: torch.device) -> None:
        self._store, self._device = store, device
        self._thread = ThreadPoolExecutor(1, "dabench-stream")  # ends when this object does
        self._queue = torch.cuda.Stream(device) if device.type == "cuda" else None
        self._decodes = store.manifest.encoding == "jpeg"  # on the GPU, if there is one
        self._ahead: tuple[np.ndarray, Future[Tensor]] | None = None

    def expect(self, rows: np.ndarray) -> Future[Tensor]:
        """Starts to load these rows, unless they are already loading."""
        if self._ahead is None or not np.array_equal(self._ahead[0], rows):
            self._ahead = rows, self._thread.submit(self._load, rows)
        return self._ahead[1]

    def read(self, rows: np.ndarray) -> Tensor:
        loading, self._ahead = self.expect(rows), None
        pixels = loading.result()
        if self._queue is not None:  # keeps the memory from being reused while the step reads it
            pixels.record_stream(torch.cuda.current_stream(self._device))
        return pixels

    def _load(self, rows: np.ndarray) -> Tensor:
        if self._queue is None:
            return torch.from_numpy(self._store.pixels(rows))
        with torch.cuda.stream(self._queue):
            pixels = self._on_device(rows)
        self._queue.record_event().synchronize()  # blocks this thread, not the training step
        return pixels

    def _on_device(self, rows: np.ndarray) -> Tensor:
        if self._decodes:
            try:
                return decode_on(self._device, self._store, rows)
            except torch.OutOfMemoryError:
                raise
            except RuntimeError as error:
                log.warning("The GPU cannot decode JPEG, so the CPU does, more slowly: %s", error)
                self._decodes = False
        return send(torch.from_numpy(self._store.pixels(rows)), self._device)


def decode_on(device: torch.device, store: Store, rows: np.ndarray) -> Tensor:
    from torchvision.io import decode_jpeg

    files = [torch.from_numpy(content.copy()) for content in store.jpegs(rows)]
    return torch.stack(decode_jpeg(files, device=device)).permute(0, 2, 3, 1)
