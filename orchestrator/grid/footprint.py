"""Estimates how much a grid will download, and how much disk space it will take."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache

import torch
from torch import nn

from dabench.datasets.prepare.sizes import download_bytes, prepared_bytes
from dabench.datasets.registry import find_suite
from dabench.datasets.suite import Domain, Suite
from dabench.fields import from_stored
from dabench.grouping import grouped
from dabench.methods import Problem
from dabench.methods.networks.backbones import find_backbone
from dabench.methods.networks.encoder import Encoder
from dabench.methods.registry import settings_class
from dabench.orchestrator.grid.plan import Plan
from dabench.orchestrator.grid.workload import Workload
from dabench.orchestrator.selection import LEAVE_ONE_OUT
from dabench.orchestrator.trial import likeliest
from dabench.orchestrator.trial.evaluator import FEATURES_STORED
from dabench.orchestrator.trial.probed import MOST_STORED_BYTES, STORED_FEATURE_WIDTH
from dabench.orchestrator.trial.probes import MOST_PROBED
from dabench.orchestrator.workspace.data_folder import DataFolder
from dabench.orchestrator.workspace.pretrained import Pretrained


@dataclass(frozen=True)
class Footprint:
    download_bytes: int
    data_bytes: int  # added to the data folder: downloads, prepared images and pretrained weights
    workspace_bytes: int  # if each kept rule chooses a different step
    not_counted: list[str]


@dataclass(frozen=True)
class _Model:
    stored_bytes: int  # of one step's weights
    width: int  # of its features


def footprint(plan: Plan, work: Sequence[Workload], data: DataFolder) -> Footprint:
    domains = {(s.name, domain.name): (s, domain) for s, domain in _missing_domains(plan, data)}
    files = {(suite.name, file) for suite, domain in domains.values() for file in domain.files}
    sizes = {(suite, file): download_bytes(suite, file) for suite, file in files}
    unknown = sorted(
        f"{file.name} of {suite}" for suite, file in files if sizes[suite, file] is None
    )
    starts = {Pretrained(cell.hparams.backbone, cell.hparams.loop.weights) for cell in plan.cells}
    weights = {
        start: _backbone_bytes(start.backbone) for start in starts if str(start) in plan.missing
    }
    fetched = sum(size for start, size in weights.items() if not start.file)
    archives = sum(size or 0 for size in sizes.values())
    prepared = sum(prepared_bytes(*domain) for domain in domains.values())

    trials = 0.0
    for alike in grouped(work, lambda load: load.kind):
        try:
            # Building a model is slow, so the one with the largest head stands for all suites.
            model = _model(max(alike, key=lambda load: len(load.cell.suite.classes)))
        except Exception:  # a plugin may need real tensors, or fail. Running it shows the error.
            unknown.append(f"the trials of {alike[0].cell.row.method.name}")
        else:
            trials += sum(load.trials * _trial_bytes(load, model, plan.grid.keep) for load in alike)
    in_data_folder = archives + prepared + sum(weights.values())
    return Footprint(archives + fetched, in_data_folder, round(trials), [*dict.fromkeys(unknown)])


def _missing_domains(plan: Plan, data: DataFolder) -> Iterator[tuple[Suite, Domain]]:
    """Also the domains that they are built on."""
    wanted = [f"{suite}/{name}" for (suite, name), found in plan.manifests.items() if not found]
    while wanted:
        suite_name, name = wanted.pop().split("/")
        suite = find_suite(suite_name, data.local)
        if not data.prepared(suite, name):
            yield suite, suite.domain(name)
            wanted += suite.domain(name).needs


def _trial_bytes(load: Workload, model: _Model, keep: Sequence[str]) -> float:
    steps = load.evaluations if LEAVE_ONE_OUT in keep else len({"last", "source_val", *keep})
    weights = min(steps, load.evaluations) * model.stored_bytes
    images, classes = load.images_per_evaluation, len(load.cell.suite.classes)
    predictions = 4 * (load.evaluations + 1) * images
    predictions += min(likeliest.BYTES_PER_CLASS * classes * images, likeliest.MOST_BYTES)
    probed = 2 * load.evaluations * min(images, 2 * MOST_PROBED) * (classes + STORED_FEATURE_WIDTH)
    features = 2 * min(images, 2 * FEATURES_STORED) * model.width
    return weights + predictions + min(probed, MOST_STORED_BYTES) + features


def _model(load: Workload) -> _Model:
    """A large network is built on PyTorch's meta device, which has shapes and holds no values."""
    cell, hparams, loop = load.cell, load.hparams, load.hparams.loop
    channels = max(cell.suite.domain(name).channels for name in cell.task.domains)
    with torch.device("cpu" if find_backbone(hparams.backbone).small else "meta"):
        problem = Problem(
            len(cell.suite.classes),
            channels,
            loop.image_size,
            loop.steps,
            len(cell.task.sources),
            target_images=load.counts[cell.task.target].get("train", 0),
            frozen_width=_width(hparams.backbone, loop.image_size) if hparams.frozen else 0,
        )
        kind = cell.row.method
        method = kind(from_stored(settings_class(kind), hparams), problem)
    # A workspace stores frozen pretrained weights once, and not per trial.
    frozen = sum(held.nbytes for held in method.encoder.parameters() if not held.requires_grad)
    shared = frozen if loop.weights != "none" else 0
    return _Model(_bytes(method) - shared, method.encoder.width)


@cache
def _width(backbone: str, image_size: int) -> int:
    return Encoder(backbone, 3, image_size).width


def _backbone_bytes(name: str) -> int:
    backbone = find_backbone(name)
    with torch.device("meta"):
        return _bytes(backbone.build(3, backbone.native_size))


def _bytes(network: nn.Module) -> int:
    return sum(tensor.nbytes for tensor in network.state_dict().values())
