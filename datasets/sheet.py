"""A contact sheet: one column per domain and one row per class, as the network sees them."""

import textwrap
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont

from dabench.datasets.loading.augment import AUGMENTATIONS
from dabench.datasets.loading.batches import Images, View, common_channels
from dabench.datasets.loading.splits import Part
from dabench.datasets.prepare.inventory import find_prepared, prepare_command
from dabench.datasets.registry import find_domains
from dabench.datasets.store.store import Store, class_warnings
from dabench.datasets.suite import UNLABELLED, Recipe
from dabench.errors import InputError

TILE, GAP = 64, 12
PER_CELL = 3
LEFT, TOP = 170, 24
LINE = 21  # characters per line of a class name


def write_sheet(name: str, data_dir: Path, file: Path | None, augmented: bool) -> Path:
    """Writes the sheet for `suite/domain`, or for all the prepared domains of a suite."""
    suite, domains = find_domains(name, data_dir)
    manifests = list(filter(None, (find_prepared(suite, d, data_dir) for d in domains)))
    if not manifests:
        raise InputError(f"{name} is not prepared. Run: {prepare_command(suite, domains[0])}")
    class_warnings(manifests)  # refuses domains whose rows would not line up
    file = file or Path(f"{suite.name}.png")
    sheet = contact_sheet([Store.open(data_dir, m) for m in manifests], suite.recipe, augmented)
    try:
        sheet.save(file)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot write {file}: {error}") from error
    return file


def contact_sheet(stores: Sequence[Store], recipe: Recipe, augmented: bool) -> Image.Image:
    """A depth channel is not shown."""
    channels = min(common_channels(store.manifest for store in stores), 3)
    view = View(recipe.image_size, channels, torch.device("cpu"))
    augment = AUGMENTATIONS[recipe.augment if augmented else "none"]
    random = torch.Generator().manual_seed(0)
    names = dict(enumerate(stores[0].manifest.classes)) | {UNLABELLED: "(no label)"}
    labels = [label for label in names if any(label in store.labels for store in stores)]

    width, height = PER_CELL * TILE + GAP, TILE + 2
    sheet = Image.new("RGB", (LEFT + width * len(stores), TOP + height * len(labels)), "gainsboro")
    draw, font = ImageDraw.Draw(sheet), _font()
    for column, store in enumerate(stores):
        draw.text((LEFT + column * width, 4), _cut(store.manifest.domain, 24), "black", font)
    for row, label in enumerate(labels):
        top = TOP + row * height
        draw.text((6, top + TILE // 2), _wrapped(names[label]), "black", font, anchor="lm")
        for column, store in enumerate(stores):
            if len(part := Part(store, np.flatnonzero(store.labels == label)[:PER_CELL])):
                images = augment(
                    Images(part, view).take(torch.arange(len(part))), view.size, random
                )
                sheet.paste(_strip(images), (LEFT + column * width, top))
    return sheet


def _font() -> ImageFont.FreeTypeFont:
    """Pillow's default font has no accents, Greek or Cyrillic."""
    from matplotlib import get_data_path

    return ImageFont.truetype(Path(get_data_path(), "fonts/ttf/DejaVuSans.ttf"), 13)


def _wrapped(name: str) -> str:
    return "\n".join(textwrap.wrap(_cut(name.replace("_", " "), 40), LINE))


def _cut(name: str, most: int) -> str:
    """Shortens a name in the middle, since long names often differ only at the end."""
    return name if len(name) <= most else f"{name[: most // 2]}…{name[1 - most // 2 :]}"


def _strip(images: torch.Tensor) -> Image.Image:
    pixels = (torch.cat(list(images), dim=2) * 255).round().byte().expand(3, -1, -1)
    strip = Image.fromarray(pixels.permute(1, 2, 0).numpy())
    return strip.resize((TILE * len(images), TILE), Image.Resampling.BOX)
