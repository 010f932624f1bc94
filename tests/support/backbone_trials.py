"""Finished trials on backbones that are not built in, and what they predicted."""

import json

import torch
from safetensors.numpy import load

from dabench.datasets.store.store import Store
from dabench.orchestrator.grid.definition import load_grid
from dabench.orchestrator.model.trained import load_trained
from dabench.orchestrator.workspace.workspace import Workspace
from support.finished import finish_grid

PLUGIN = """
import torch
from torch import nn

from dabench.methods import Network


class Tiny(Network):
    name = "tiny"
    mean, std = (0.1, 0.2, 0.3), (0.4, 0.4, 0.4)

    def __init__(self):
        super().__init__()
        self.first = nn.Sequential(nn.Conv2d(3, 8, 5, 2), nn.ReLU())
        self.second = nn.Sequential(nn.Conv2d(8, 6, 3, 2), nn.ReLU())

    def forward(self, images):
        return self.second(self.first(images)).flatten(1)
"""
MEAN, STD = [0.1, 0.2, 0.3], [0.5, 0.6, 0.7]
VIT = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 16}
VIT |= {"image_size": 32, "patch_size": 8}
TINY = {
    "vit": VIT,
    "dinov2": VIT,
    "resnet": {"embedding_size": 8, "hidden_sizes": [8, 16], "depths": [1, 1]},
    "swin": {"embed_dim": 8, "depths": [1, 1], "num_heads": [1, 1], "window_size": 2},
}


def checkpoint(folder, kind="vit", seed=0):
    """A classifier, saved as transformers saves it."""
    from transformers import AutoConfig, AutoModelForImageClassification

    torch.manual_seed(seed)
    model = AutoModelForImageClassification.from_config(AutoConfig.for_model(kind, **TINY[kind]))
    model.save_pretrained(folder)
    steps = {"image_mean": MEAN, "image_std": STD}
    (folder / "preprocessor_config.json").write_text(json.dumps(steps))
    return model.eval()


def short_grid(plugins=(), **keys):
    keys = {"steps": 20, "batch_size": 16, "eval_every": 20, "lr": 3e-3, "image_size": 16} | keys
    return load_grid(None, ["source_only"], ["quickstart"], 1, keys, plugins=plugins)


class Finished:
    def __init__(self, folder, data, plugins=(), **keys):
        self.workspace = Workspace(folder / "runs")
        self.spec = finish_grid(short_grid(plugins, **keys), self.workspace, data).trials[0].spec
        task, result = self.spec.task, self.workspace.result(self.spec.id)
        assert result.status == "done", result.traceback
        stored = load(self.workspace.file(self.spec.id, result, "predictions"))
        store = Store(data, task.suite, task.target, self.spec.data[task.target])
        pixels = torch.from_numpy(store.pixels(stored["target_rows"][:200]))
        self.images = pixels.permute(0, 3, 1, 2).expand(-1, 3, -1, -1).contiguous()
        self.predicted = stored["target"][-1][:200].tolist()
        assert len(set(self.predicted)) > 1

    def load(self, *plugins):
        return load_trained(self.workspace, self.spec.id, plugins=plugins)

    def assert_reloads(self, *plugins):
        assert self.load(*plugins).classifier(self.images).argmax(1).tolist() == self.predicted
