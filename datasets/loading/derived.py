"""A derived domain: a prepared one with a vector in place of each image."""

from collections.abc import Sequence

from torch import Generator, Tensor

from dabench.datasets.loading.batches import Images, View
from dabench.datasets.loading.splits import Part
from dabench.datasets.loading.streaming import send
from dabench.datasets.store.store import Store


class Derived(Store):
    """Its rows, labels and splits are those of the original."""

    def __init__(self, original: Store, vectors: Tensor) -> None:
        vars(self).update(vars(original))
        self.vectors = vectors


class Vectors(Images):
    """They are read as images are, but nothing crops, resizes or augments them."""

    streams = False

    def __init__(self, vectors: Tensor, view: View) -> None:
        self.view, self._resident = view, vectors.to(view.device)

    def __len__(self) -> int:
        return len(self._resident)

    def plain(self, positions: Tensor) -> Tensor:
        return self._resident.index_select(0, send(positions, self.view.device))

    def augmented(self, positions: Tensor, names: Sequence[str], random: Generator) -> list[Tensor]:
        return [self.plain(positions) for _ in names]


def images_of(part: Part, view: View) -> Images:
    if isinstance(part.store, Derived):
        return Vectors(part.store.vectors[part.rows], view)
    return Images(part, view)
