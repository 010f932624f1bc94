"""A small suite of coloured squares, and a random ResNet to stand in for a pretrained backbone."""

import numpy as np
import torch
from PIL import Image
from safetensors.torch import save_file
from torchvision.models import resnet18

from dabench.datasets.user.add import add_suite
from dabench.orchestrator.grid.definition import load_grid
from dabench.orchestrator.leaderboard.tables import Tables
from dabench.orchestrator.workspace.workspace import Workspace
from support.finished import finish_grid

SUITES = "shop", "mixed"
COLOURS = {"red": (200, 60, 60), "green": (60, 200, 60), "blue": (60, 60, 200)}


class Shop:
    """`studio` is the source, with every class. The other domains have no blue image.

    `street` is a flat folder. `sorted` has its images under the right labels, and in the suite
    `mixed` under random ones.
    """

    def __init__(self, folder):
        self.folder, self.photos, self.data = folder, folder / "shop", folder / "data"
        random = np.random.RandomState(0)
        for name, colour in COLOURS.items():
            for index in range(14):
                self.write(
                    random.normal(colour, 20, (16, 16, 3)),
                    *(f"{suite}/studio/{name}/{index}.png" for suite in SUITES),
                )
                if name != "blue":
                    file, wrong = f"{name}-{index}.png", random.choice(list(COLOURS))
                    places = [f"shop/street/{file}", f"shop/sorted/{name}/{file}"]
                    places.append(f"mixed/sorted/{wrong}/{file}")
                    self.write(0.8 * random.normal(colour, 20, (16, 16, 3)), *places)
        for index in range(20):
            self.write(random.randint(0, 256, (16, 16, 3)), f"shop/noise/{index}.png")
        for index in range(3):
            self.write(random.normal(COLOURS["red"], 20, (16, 16, 3)), f"shop/few/{index}.png")
        for suite in SUITES:
            add_suite(suite, folder / suite, self.data)
        torch.manual_seed(0)
        save_file(resnet18().state_dict(), weights := folder / "random.safetensors")
        self.keys = {"frozen": True, "backbone": "resnet18", "weights": str(weights)}
        self.keys |= {"image_size": 32, "steps": 30, "eval_every": 15, "batch_size": 16}
        self.keys |= {"bottleneck": 16, "lr": 0.01}

    def write(self, pixels, *paths):
        for path in paths:
            (self.folder / path).parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(self.folder / path)

    def pixels(self, files):
        return torch.from_numpy(np.stack([*map(Image.open, files)])).permute(0, 3, 1, 2)

    def grid(self, methods=(), task="shop/studio:sorted", source=None, keys=None, **options):
        return load_grid(source, methods, [task], assignments=self.keys | (keys or {}), **options)

    def finish(self, grid, runs="runs"):
        finish_grid(grid, workspace := Workspace(self.folder / runs), self.data)
        return Tables.load(workspace, grid.name)
