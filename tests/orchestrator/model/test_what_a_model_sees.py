"""Training, `predict` and the exports, fed by the manual's own lines, see the same picture."""

import io
import random
import re
import shutil
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import tifffile
import torch
from PIL import Image

from dabench.datasets.store.store import Store
from dabench.datasets.user.add import add_suite
from dabench.orchestrator.grid.definition import load_grid
from dabench.orchestrator.model.export import origin, to_pt2
from dabench.orchestrator.model.onnx_export import to_onnx
from dabench.orchestrator.model.predict import label_images
from dabench.orchestrator.model.trained import load_trained
from dabench.orchestrator.workspace.workspace import Workspace
from support.finished import finish_grid
from support.in_process import command
from support.odd_images import PICTURES, RANGES, draw_values, picture, write_picture, write_values

MANUAL = (Path(__file__).parents[3] / "docs/use-a-model.md").read_text()
READERS = {}
for block in re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL):
    if "def read_" in block:
        exec(block, READERS)


def train_for(write, folder):
    """A model that tells four turns of the picture apart, and its target's four files."""
    files = [write(folder / f"images/field/{turns}", picture(turns)) for turns in range(4)]
    for turns in range(4):
        for n in range(3):
            shares = picture(turns) * (0.95 - 0.2 * n)
            write_picture(folder / f"images/studio/{turns}/{n}", shares, "RGB", ".png")
    data, workspace = folder / "data", Workspace(folder / "runs")
    add_suite("mine", folder / "images", data)
    keys = {"backbone": "lenet", "image_size": 16, "steps": 6, "batch_size": 8, "lr": 1e-3}
    grid = load_grid(None, ["source_only"], ["mine/studio:field"], assignments=keys)
    spec = finish_grid(grid, workspace, data).trials[0].spec
    store = Store(data, "mine", "field", spec.data["field"])
    seen = torch.tensor(store.pixels(np.argsort(store.names))).permute(0, 3, 1, 2)
    shutil.rmtree(data)
    trained = load_trained(workspace, spec.id, "last")
    return trained, files, trained.classifier(seen.expand(-1, 3, -1, -1)).numpy()


def onnx_program(trained):
    session = onnxruntime.InferenceSession(to_onnx(trained))
    return lambda images: session.run(None, {"images": images})[0]


def torch_program(trained):
    program = torch.export.load(io.BytesIO(to_pt2(trained))).module()
    return lambda images: program(torch.from_numpy(images)).numpy()


def assert_agree(trained, program, read, files):
    """Returns the table of `predict`."""
    warnings = []
    table, _ = label_images(trained.classifier, files, warn=warnings.append)
    exported = np.concatenate([program(READERS[read](file)) for file in files])
    assert [trained.classifier.classes[i] for i in exported.argmax(1)] == list(table.label)
    np.testing.assert_allclose(exported.max(1), table.confidence, atol=2e-3)
    assert warnings == [] and table.label.nunique() > 1
    return table


@pytest.mark.parametrize(
    ("values", "export"),
    [
        (RANGES[6], torch_program),
        *(pytest.param(values, onnx_program, marks=pytest.mark.slow) for values in RANGES),
    ],
    ids=lambda value: getattr(value, "__name__", str(value)),
)
def test_values_are_scaled_as_the_targets_were(values, export, tmp_path):
    options = draw_values(random.Random(str(values)), *values)
    trained, files, in_training = train_for(partial(write_values, **options), tmp_path)
    dim = write_values(tmp_path / "dim", picture() / 2, **options)  # no scale of its own
    read = "read_values" if origin(trained)["scale"] else "read_picture"
    table = assert_agree(trained, export(trained), read, [*files, dim])
    np.testing.assert_allclose(table.confidence[:4], in_training.max(1), atol=1e-5)


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    write = partial(write_picture, mode="RGB", suffix=".png")
    return train_for(write, tmp_path_factory.mktemp("plain"))[0]


@pytest.mark.parametrize(
    "export", [torch_program, pytest.param(onnx_program, marks=[pytest.mark.slow, pytest.mark.ci])]
)
def test_pictures_are_upright_and_on_white_in_every_mode_and_format(export, plain, tmp_path):
    files = [
        write_picture(tmp_path / str(n), picture(n), mode, suffix)
        for n, (mode, suffix) in enumerate(PICTURES)
    ]
    for turns in range(4):
        ink = Image.new("RGBA", (24, 24), "black")
        ink.putalpha(Image.fromarray((255 - 255 * picture(turns)[..., 1]).astype(np.uint8)))
        ink.getexif()[274] = 6
        ink.save(file := tmp_path / f"ink {turns}.png", exif=ink.getexif())
        files.append(file)
    assert_agree(plain, export(plain), "read_picture", files)


def test_a_model_without_a_scale_reads_as_earlier_releases_did_and_says_so(plain, tmp_path):
    levels = (255 * picture()).astype(np.uint8)
    pale = np.dstack([levels, np.full(levels.shape[:2], 102, np.uint8)])
    ways = [
        (levels[..., 0] * np.uint16(4), (levels[..., 0] * (4 / 257)).round()),
        (levels * np.uint16(128), levels // 2),
        (levels[..., 0] / np.float32(2), (levels[..., 0] / 2).round()),
        (pale, (0.4 * levels + 153).round()),
    ]
    for n, (values, shown) in enumerate(ways):
        tifffile.imwrite(tmp_path / f"{n}.tif", values)
        Image.fromarray(shown.astype(np.uint8)).save(tmp_path / f"{n}.png")
    warnings = []
    found, expected = (
        label_images(plain.classifier, sorted(tmp_path.glob(pattern)), warn=warn)[0]
        for pattern, warn in (("*.tif", warnings.append), ("*.png", print))
    )
    assert list(found.confidence) == list(expected.confidence)
    no_scale, blank = warnings
    assert "(4)" in no_scale and "no scale" in no_scale and "0.tif" in blank


def test_predict_names_the_files_that_it_leaves_out(shop, tmp_path):
    shutil.copy(shop.photos / "street/r0.png", tmp_path)
    for name in "a.CR2", "b.dcm", "more.zip":
        (tmp_path / name).touch()
    done = command("trial", "predict", shop.adda.id, tmp_path, "--workspace", shop.workspace)
    assert len(done.stdout.splitlines()) == 2
    assert all(name in done.stderr for name in ("a.CR2", "b.dcm", "more.zip"))
