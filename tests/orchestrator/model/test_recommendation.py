"""The grid `adapt`, with a random ResNet in place of DINOv2."""

import json
import shlex
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from safetensors.torch import save_file
from torchvision.models import resnet18

import dabench
from dabench.datasets.user.add import add_suite
from dabench.orchestrator.grid.definition import load_grid
from dabench.orchestrator.leaderboard.tables import Tables
from dabench.orchestrator.model.candidates import baseline_of, read_candidates
from dabench.orchestrator.model.recommendation import recommend
from dabench.orchestrator.model.winners import find_winners
from dabench.orchestrator.records.result import Result
from dabench.orchestrator.workspace.workspace import Workspace
from support.finished import finish_grid
from support.in_process import command

COLOURS = {"red": (200, 60, 60), "green": (60, 200, 60), "blue": (60, 60, 200)}


class Adapted:
    """`street` is a flat folder with no blue image. `swapped` has its images under wrong labels."""

    def __init__(self, folder):
        self.photos, self.data, self.runs = folder / "photos", folder / "data", folder / "my runs"
        random = np.random.RandomState(0)
        for name, colour in COLOURS.items():
            for index in range(14):
                self._write(random.normal(colour, 20, (16, 16, 3)), f"studio/{name}/{index}.png")
                if name != "blue":
                    wrong = f"swapped/{random.choice(list(COLOURS))}/{name}-{index}.png"
                    dim = 0.8 * random.normal(colour, 20, (16, 16, 3))
                    self._write(dim, f"street/{name}-{index}.png", wrong)
        add_suite("shop", self.photos, self.data)
        torch.manual_seed(0)
        save_file(resnet18().state_dict(), weights := folder / "random.safetensors")
        keys = {"backbone": "resnet18", "weights": weights, "image_size": 32}
        keys |= {"steps": 30, "eval_every": 15, "batch_size": 16, "bottleneck": 16, "lr": 0.01}
        self.keys = [f"{key}={value}" for key, value in keys.items()]
        self.arguments = ["-d", "shop/studio:street", *(f"--set={key}" for key in self.keys)]
        self.arguments += ["--set=shot.target_lr_ratio=1"]  # enough to fill the missing class
        self.arguments += ["--workspace", self.runs, "--data-dir", self.data, "--in-process"]
        self.printed = command("grid", "run", "adapt", *self.arguments).stdout
        self.tables = Tables.load(Workspace(self.runs))

    def _write(self, pixels, *paths):
        for path in paths:
            (self.photos / path).parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(self.photos / path)

    def follow(self, start, *replacements):
        """Runs the command that the verdict prints."""
        [line] = (line for line in self.printed.splitlines() if line.startswith(f"  {start}"))
        command(*(dict(replacements).get(word, word) for word in shlex.split(line)[1:]))


@pytest.fixture(scope="module")
def adapted(tmp_path_factory):
    return Adapted(tmp_path_factory.mktemp("adapt"))


def test_the_verdicts_commands_label_the_target_and_list_images_to_check(adapted, tmp_path):
    output = tmp_path / "labels.csv"
    images = "IMAGES", adapted.photos / "street"
    adapted.follow("dabench trial predict", images, ("labels.csv", output))
    labels = pd.read_csv(output)
    assert len(labels) == 28
    assert list(labels.label) == list(labels.path.str.extract(r"(\w+)-\d+\.png")[0])
    adapted.follow("dabench trial check", ("check.csv", tmp_path / "check.csv"))
    assert set(pd.read_csv(tmp_path / "check.csv").path) == set(labels.path)


def test_winners_marks_the_verdicts_model_and_under_no_other_rule(adapted):
    [verdict] = json.loads(
        command("trial", "verdict", "--workspace", adapted.runs, "--json").stdout
    )
    winners = dabench.winners(workspace=adapted.runs)
    [best] = winners[winners.recommended].itertuples()
    assert (best.trial_id, best.step) == (verdict["trial_id"], verdict["step"])
    assert best.rule_score == verdict["score"] == winners.rule_score.max()
    assert f"Use {best.method}: trial {best.trial_id}" in adapted.printed
    assert not dabench.winners(selection="info_max", workspace=adapted.runs).recommended.any()


def test_the_verdict_names_the_class_that_the_target_lacks(adapted):
    assert recommend(adapted.tables)[0].rare_classes == ["blue"]
    assert "may lack 1 of the 3 classes" in adapted.printed


def test_the_verdict_counts_the_images_that_source_only_labels_otherwise(adapted):
    """SHOT fills the missing class. With the others lost, and source-only marked down, it wins."""
    ids = {entry.method: entry.trial_id for entry in adapted.tables.grid.entries}
    results = dict.fromkeys(ids.values(), Result("failed"))
    results[ids["shot"]] = adapted.tables.results[ids["shot"]]
    baseline = adapted.tables.results[ids["source_only"]]
    history = [
        replace(e, label_free={"neighbours": e.label_free["neighbours"] - 2})
        for e in baseline.history
    ]
    results[ids["source_only"]] = replace(baseline, history=history)
    [verdict] = recommend(Tables(adapted.tables.grid, results, Workspace(adapted.runs)))
    shot, source_only = (
        dabench.predict(
            dabench.load_model(ids[m], workspace=adapted.runs), adapted.photos / "street"
        )
        for m in ("shot", "source_only")
    )
    assert (verdict.model, verdict.images, verdict.candidates) == ("shot", 28, 2)
    assert verdict.changed == (shot.label != source_only.label).sum() > 0
    assert "blue" in verdict.rare_classes and "blue" in set(shot.label)
    assert "did not compete: entropy_min, mcc." in verdict.risks[-1]


def test_target_labels_change_no_score_of_the_verdict(adapted, tmp_path):
    grid = load_grid("adapt", ["mcc"], ["shop/studio:street"], assignments=adapted.keys)
    # A domain's name seeds its batches, so the labelled copy must take the name `street`.
    (tmp_path / "photos").mkdir()
    (tmp_path / "photos/studio").symlink_to(adapted.photos / "studio")
    (tmp_path / "photos/street").symlink_to(adapted.photos / "swapped")
    add_suite("shop", tmp_path / "photos", tmp_path / "data")
    finish_grid(grid, Workspace(tmp_path / "runs"), tmp_path / "data")
    tables = Tables.load(Workspace(tmp_path / "runs"))
    [labelled] = tables.results.values()
    [entry] = (entry for entry in adapted.tables.grid.entries if entry.method == "mcc")
    unlabelled = adapted.tables.results[entry.trial_id]
    assert labelled.history[-1].target and not unlabelled.history[-1].target
    assert [e.label_free for e in labelled.history] == [e.label_free for e in unlabelled.history]
    assert "No source_only model competed" in recommend(tables)[0].risks[-1]


def run_on_street(adapted, folder, methods, *keys):
    grid = load_grid("adapt", methods, ["shop/studio:street"], assignments=[*adapted.keys, *keys])
    finish_grid(grid, Workspace(folder), adapted.data)
    return Tables.load(Workspace(folder))


def test_in_an_open_set_task_unknown_is_an_answer_and_no_missing_class(adapted, tmp_path):
    tables = run_on_street(adapted, tmp_path, ["source_only"], "protocol=open", "unknown_below=0.1")
    [verdict] = recommend(tables)
    assert verdict.rare_classes == ["blue"] and "1 of the 3 classes" in verdict.risks[0]
    assert "one of the source's labels" not in " ".join(verdict.risks)


def test_an_averaged_source_only_is_not_the_baseline_of_a_plain_method(adapted, tmp_path):
    methods = ["source_only: {weight_average: sma}", "source_only", "mcc"]
    tables = run_on_street(adapted, tmp_path, methods)
    averaged, plain, mcc = candidates = read_candidates(tables, find_winners(tables))
    assert baseline_of(mcc, candidates) is plain
    assert list(map(str, mcc.differences(averaged))) == ["weight_average none against sma"]


def test_the_rule_is_refused_before_training_without_frozen_features(adapted):
    with pytest.raises(dabench.InputError, match="Add --set frozen=true"):
        command("grid", "run", "adapt", *adapted.arguments, "--set", "frozen=false")
