import numpy as np
import pytest
from PIL import Image

from dabench.datasets.user.add import add_suite
from dabench.orchestrator.grid.definition import load_grid
from dabench.orchestrator.workspace.workspace import Workspace
from support.finished import finish_grid

COLOURS = {"=red": (170, 90, 90), "green": (90, 170, 90), "blue, dark": (90, 90, 170)}


class Shop:
    """A user's photos, 40 × 30, with labels for `studio` and none for `street`; and their grid."""

    def __init__(self, folder):
        self.photos, self.data = folder / "photos", folder / "data"
        self.workspace = Workspace(folder / "runs")
        random = np.random.RandomState(0)
        for initial, (name, colour) in zip("rgb", COLOURS.items(), strict=True):
            for index in range(12):
                for path in f"studio/{name}/{index}.png", f"street/{initial}{index}.png":
                    (self.photos / path).parent.mkdir(parents=True, exist_ok=True)
                    pixels = random.normal(colour, 30, (30, 40, 3)).clip(0, 255).astype(np.uint8)
                    Image.fromarray(pixels).save(self.photos / path)
        add_suite("shop", self.photos, self.data)
        keys = {
            "backbone": "lenet",
            "image_size": 16,
            "steps": 40,
            "batch_size": 8,
            "eval_every": 5,
            "lr": 1e-3,
        }
        grid = load_grid(None, ["adda", "source_only"], ["shop/studio:street"], assignments=keys)
        plan = finish_grid(grid, self.workspace, self.data)
        self.adda, self.source_only = (trial.spec for trial in plan.trials)


@pytest.fixture(scope="package")
def shop(tmp_path_factory):
    return Shop(tmp_path_factory.mktemp("shop"))
