"""The built-in grids of the papers: their plans, and a few steps of each row on tiny files."""

import json
import math
from functools import cache

import pytest
import torch
from typer.testing import CliRunner

from dabench.methods import list_methods
from dabench.methods.networks.backbones import find_backbone
from dabench.orchestrator.cli.main import app
from dabench.orchestrator.display.papers import figures
from dabench.orchestrator.grid.definition import BUILT_IN, load_grid
from dabench.orchestrator.grid.resolve import resolve_cells
from dabench.orchestrator.trial.hardware import Hardware
from dabench.orchestrator.trial.loop import Training
from support import tiny_folders, tiny_published
from support.published_files import write_gtsrb
from support.trials import plan_trial

OFFICE = {f"office31/{pair}" for pair in ("amazon:webcam", "dslr:webcam", "webcam:dslr")}
SYNTHETIC = {"digits/mnist:mnist_m", "digits/syn_numbers:svhn", "signs/syn_signs:gtsrb"}
ON_A_LAPTOP = {"digits/mnist:mnist_m", "digits/svhn:mnist", "signs/syn_signs:gtsrb"}
DOMAINBED = {"vlcs": 4, "pacs": 4, "office_home": 4, "terra_incognita": 4, "domainnet": 6}
TASKS = {
    "dann-paper": {*SYNTHETIC, "digits/svhn:mnist", *OFFICE},
    "adda-paper": {
        *("digits/mnist:usps", "digits/usps:mnist", "digits/svhn:mnist", "nyud/rgb:hha", *OFFICE)
    },
    "dsn-paper": {*SYNTHETIC, "digits/svhn:mnist", "linemod/synthetic:real"},
    "dac-paper": DOMAINBED,
    "dac-ablation": {"pacs": 4, "office_home": 4},
    "dann-laptop": ON_A_LAPTOP,
    "adda-laptop": {
        *("digits/mnist:usps", "digits/usps:mnist", "digits/svhn:mnist", "office31/amazon:webcam")
    },
    "dsn-laptop": {*ON_A_LAPTOP, "linemod/synthetic:real"},
    "dac-laptop": {"pacs": 4},
    "domainbed": DOMAINBED,
    "generalization": DOMAINBED,
    "tllib": {"office31": 6, "office_home": 12},
}
STEPS = 3


@cache
def cells_of(name):
    return resolve_cells(load_grid(name), list_methods(), BUILT_IN)


def hparams_of(name, task, row):
    [cell] = [c for c in cells_of(name) if (str(c.task), str(c.row)) == (task, row)]
    return cell.hparams


@pytest.mark.parametrize("name", [None, "adda-paper", "adda-laptop"])
@pytest.mark.parametrize("task", ["digits/usps:mnist", "digits/mnist:usps"])
def test_addas_target_encoder_has_its_authors_rate_on_digits(name, task):
    grid = load_grid(name) if name else load_grid(methods=["adda"], datasets=[task])
    cells = resolve_cells(grid, list_methods(), BUILT_IN)
    [keys] = [c.hparams for c in cells if (str(c.task), str(c.row)) == (task, "adda")]
    assert keys["lr"] * keys["encoder_lr_ratio"] == pytest.approx(2e-4, rel=0.01)


def test_no_built_in_grid_is_left_out_here():
    assert {file.stem for file in BUILT_IN.glob("*.yaml")} == {*TASKS, "quickstart", "adapt"}


@pytest.mark.parametrize("name", TASKS)
@pytest.mark.slow
@pytest.mark.ci
def test_a_grid_is_planned_without_data_and_has_its_papers_tasks(name, tmp_path):
    folders = ["--workspace", str(tmp_path / "runs"), "--data-dir", str(tmp_path / "data")]
    fewer = ["--samples", "2"] if name == "generalization" else []  # all 20 take half a minute
    done = CliRunner().invoke(app, ["grid", "plan", name, "--json", *fewer, *folders])
    assert done.exit_code == 0, done.output
    plan = json.loads(done.stdout)
    assert plan["missing"]
    assert plan["warnings"] == []
    tasks = {cell["task"] for cell in plan["cells"]}
    if isinstance(TASKS[name], dict):
        suites = [task.split("/")[0] for task in tasks]
        tasks = {suite: suites.count(suite) for suite in suites}
    assert tasks == TASKS[name]


@pytest.mark.parametrize(
    ("name", "task", "row", "expected"),
    [
        (
            *("dann-paper", "office31/amazon:webcam", "dann"),
            {"backbone": "alexnet", "bottleneck": 256, "discriminator_width": 1024, "ramp": 0.2},
        ),
        (
            *("dann-paper", "signs/syn_signs:gtsrb", "dann (setting=semi)"),
            {"backbone": "dann_gtsrb", "target_labels": 430, "lr": 0.01, "lr_schedule": "inverse"},
        ),
        (
            *("adda-paper", "digits/svhn:mnist", "adda"),
            {"backbone": "lenet", "lr": 1e-3, "encoder_lr_ratio": 0.2, "discriminator_lr": 2e-4},
        ),
        (
            *("adda-paper", "digits/usps:mnist", "adda"),
            {"protocol": "adda", "batch_size": 128, "augment": "none", "backbone_dropout": False},
        ),
        ("adda-paper", "digits/usps:mnist", "dann", {"bottleneck": 0, "lr_schedule": "inverse"}),
        ("dann-paper", "digits/mnist:mnist_m", "dann", {"backbone": "dann_mnist"}),
        ("dsn-paper", "digits/mnist:mnist_m", "dsn", {"backbone": "dann_mnist"}),
        ("dsn-paper", "signs/syn_signs:gtsrb", "dsn", {"protocol": "dsn", "batch_size": 32}),
        ("dsn-paper", "linemod/synthetic:real", "dsn", {"backbone": "dsn_pose", "bottleneck": 0}),
        (
            *("dac-paper", "pacs/rest:sketch", "dac_sc"),
            {"backbone": "resnet50", "optimizer": "nesterov", "freeze_bn": False, "patience": 0},
        ),
        (
            *("tllib", "office31/amazon:dslr", "cdan"),
            {"augment": "tllib", "centre_crop": 0.875, "lr": 0.01, "steps": 20000, "ramp": 0.5},
        ),
        (
            *("tllib", "office_home/product:art", "mdd"),
            {"lr_schedule": "inverse_step_2e-4", "bottleneck": 2048, "protocol": "whole"},
        ),
    ],
)
def test_a_row_has_its_papers_recipe(name, task, row, expected):
    hparams = hparams_of(name, task, row)
    assert {key: hparams[key] for key in expected} == expected


@pytest.mark.parametrize(("name", "samples"), [("domainbed", 20), ("dsn-paper", 10)])
def test_each_seed_of_a_searching_grid_has_all_its_own_samples(name, samples):
    rates = [[h["lr"] for h in cells_of(name)[0].samples(seed).values()] for seed in range(3)]
    assert list(map(len, rates)) == [samples] * 3
    assert len({own[1] for own in rates}) == 3


def test_the_later_methods_have_domainbeds_own_source_only_trials():
    ours, theirs = (
        {c.task: c.samples(1) for c in cells_of(name) if str(c.row) == "source_only"}
        for name in ("generalization", "domainbed")
    )
    assert ours == theirs and len(ours) == sum(DOMAINBED.values())


def test_dsn_paper_searches_the_papers_ranges_and_nothing_else():
    searched = {str(cell.row): set(cell.searched) for cell in cells_of("dsn-paper")}
    assert searched["source_only"] == {"lr"}
    assert searched["dann"] == {"lr", "domain_weight"}
    assert searched["dsn"] == {"lr", "alpha", "beta", "gamma"}
    assert searched["dsn (beta=0.0)"] == {"lr", "alpha", "gamma"}


@pytest.mark.parametrize("paper", ["dann", "adda", "dsn", "domainbed"])
def test_a_papers_rows_are_those_with_its_figures(paper):
    """Each figure of the main tables belongs to a row of the grid."""
    grids = ["domainbed", "generalization"] if paper == "domainbed" else [f"{paper}-paper"]
    cells = [cell for grid in grids for cell in cells_of(grid)]
    rows = {(c.task.suite, c.task.name, c.row.method.name, c.hparams.setting) for c in cells}
    wanted = {
        (figure.suite, figure.task, figure.method, figure.setting)
        for figure in figures()
        if figure.paper == paper and figure.task != "average" and figure.method in list_methods()
    }
    assert wanted and wanted <= rows


def test_a_dataset_flag_narrows_a_grid_and_keeps_its_recipe():
    grid = load_grid("dann-paper", datasets=["office31/dslr:webcam"])
    cells = resolve_cells(grid, list_methods(), BUILT_IN)
    assert {cell.row.method.name for cell in cells} == {"source_only", "sa", "ddc", "dan", "dann"}
    assert {cell.hparams["backbone"] for cell in cells} == {"alexnet"}


def rows():
    """Each row once with a light network, and as a slow test on each of its own networks."""
    for name in TASKS:
        light, own = {}, {}
        for cell in cells_of(name):
            light.setdefault(cell.row, cell)
            own.setdefault((cell.row, cell.hparams["backbone"]), cell)
        for cell in light.values():
            small = find_backbone(cell.hparams["backbone"]).small
            backbone = cell.hparams["backbone"] if small else "resnet8"
            deep = any(key.endswith("_stages") and "4" in str(v) for key, v in cell.fixed.items())
            backbone = "resnet18" if deep else backbone
            yield pytest.param(cell, backbone, id=f"{name}-{cell.row}-{backbone}")
            own.pop((cell.row, backbone), None)
        for (row, backbone), cell in own.items():
            identifier = f"{name}-{row}-{backbone}"
            yield pytest.param(cell, backbone, id=identifier, marks=pytest.mark.slow)


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    """Gives a data folder in which a suite is prepared."""
    scratch = tmp_path_factory.mktemp("tiny")

    def holding(suite):
        if not (scratch / "data" / suite).exists():
            [writers] = [m for m in (tiny_folders, tiny_published) if suite in m.SUITES]
            writers.prepare_tiny(suite, scratch / "data", scratch)
            if suite == "signs":  # DSN's protocol labels 3% of GTSRB, which must be two images
                write_gtsrb(scratch / "more", tracks=7)
                tiny_published.prepared("signs/gtsrb", scratch / "data", scratch / "more")
        return scratch / "data"

    return holding


@pytest.mark.parametrize(("cell", "backbone"), list(rows()))
def test_a_row_trains_its_encoder_and_scores_its_predictions(cell, backbone, tiny):
    keys = {"steps": STEPS, "batch_size": 2, "weights": "none", "backbone": backbone}
    keys |= {"frozen": False, "frozen_stages": 0}
    # At 32 pixels a ResNet-50's last batch norms would see two values each, and SGD blows up.
    smallest = 64 if backbone == "resnet50" else 16
    keys["image_size"] = max(find_backbone(backbone).smallest_image, smallest)
    keys |= {"target_labels": 2} if cell.hparams["setting"] == "semi" else {}
    keys |= {"generator_width": 4} if "generator_width" in cell.hparams else {}
    data_dir = tiny(cell.task.suite)
    spec = plan_trial(data_dir, cell.row.method.name, str(cell.task), **cell.hparams | keys)
    training = Training(spec, data_dir, Hardware())
    initial = [parameter.clone() for parameter in training.method.encoder.parameters()]
    assert list(training.run()) == [1, 2, 3]
    trained = list(training.method.encoder.parameters())
    assert not any(map(torch.equal, (initial[0], initial[-1]), (trained[0], trained[-1])))
    last, stored = training.history[-1], training.outputs()["predictions"]
    right = stored["target"][-1] == stored["target_labels"]
    assert last.target["accuracy"] == pytest.approx(100 * right.double().mean().item())
    assert last.losses and all(map(math.isfinite, last.losses.values()))
