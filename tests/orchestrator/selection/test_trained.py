"""The rules on real trials."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch

from dabench.datasets.loading.splits import split_target
from dabench.datasets.prepare.prepare import prepare
from dabench.datasets.suite import Domain, Example, Protocol, Recipe, Suite
from dabench.orchestrator.grid.definition import load_grid
from dabench.orchestrator.leaderboard.scores import score_grid
from dabench.orchestrator.selection import LEAVE_ONE_OUT, NEIGHBOURS, RULES
from dabench.orchestrator.trial.loop import ONE_THREAD, Training, train
from dabench.orchestrator.trial.parts import split
from dabench.orchestrator.trial.probes import choose_probes
from dabench.orchestrator.workspace.workspace import Workspace
from support.finished import finish_grid
from support.trials import plan_trial

PROTOCOLS = {
    "default": Protocol(),
    "rest": Protocol(scored="rest", adapted=0.8),
    "domainbed": Protocol(scored="adapted", adapted=0.8),
    "whole": Protocol(scored="adapted"),
}


def colours(_, seed, scrambled):
    """Noise in which the class's own channel is brighter."""
    random = np.random.RandomState(seed)
    labels = np.arange(80) % 3
    given = np.random.RandomState(0).permutation(labels) if scrambled else labels
    for index, label in enumerate(labels):
        pixels = (
            random.randint(160, size=(16, 16, 3))
            + random.randint(30, size=3)
            + 25 * np.eye(3)[label]
        )
        yield Example(pixels.astype(np.uint8), int(given[index]), "train" if index < 60 else "test")


@pytest.fixture
def toy(monkeypatch, tmp_path):
    """Makes the suite `toy`, of domains a, b and c, and gives its data folder."""

    def make(scrambled=False):
        domains = tuple(
            Domain(name, partial(colours, seed=seed, scrambled=scrambled and name == "c"))
            for seed, name in enumerate("abc")
        )
        recipe = Recipe("lenet", 16, steps=12, batch_size=8, lr=1e-3)
        suite = Suite("toy", "", tuple("rgb"), domains, ("rest:c",), recipe, protocols=PROTOCOLS)
        monkeypatch.setattr("dabench.datasets.registry.built_in_suites", lambda: {"toy": suite})
        folder = tmp_path / f"data-{scrambled}"
        for name in "abc":
            prepare(suite, name, folder)
        return folder

    return make


@pytest.mark.slow
@pytest.mark.ci
def test_scrambled_target_labels_change_the_choice_of_no_rule_but_those_that_read_them(
    toy, tmp_path, monkeypatch
):
    # With so few images the weights of `dev` are far off, and it would choose nothing.
    monkeypatch.setattr("dabench.orchestrator.trial.label_free.WEIGHT_TOLERANCE", np.inf)
    options = {"seeds": 2, "samples": 3, "assignments": ["eval_every=3"]}
    grid = load_grid(None, ["dann"], ["toy"], selection=LEAVE_ONE_OUT, **options)
    workspace, choices = Workspace(tmp_path / "runs"), []
    rules = RULES.keys() - {NEIGHBOURS, "agreement"}  # for these, see test_recommendation.py
    for scrambled in False, True:
        record = finish_grid(grid, workspace, toy(scrambled)).record
        scores = score_grid(record, workspace.results(record.trials), rules)
        assert [(score.task, score.seeds) for score in scores] == [("rest:c", 2)] * len(rules)
        choices.append({
            s.selection: [(record.trials[trial].sample, step) for trial, step in s.chosen.values()]
            for s in scores
        })  # fmt: skip
    changed = {rule for rule in rules if choices[0][rule] != choices[1][rule]}
    assert "oracle" in changed and changed <= {"oracle", "domainbed_oracle", "target_val"}
    assert {trial.task for trial in record.entries if trial.stands_in_for} == {"a:b", "b:a"}


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("setting", ["da", "semi"])
def test_rules_see_no_scored_image_that_the_protocol_hides(toy, protocol, setting):
    data = toy()
    spec = plan_trial(data, "dann", "toy", protocol=protocol, setting=setting, target_labels=10)
    parts = split(spec, data)
    probes, (adapted, _) = (
        choose_probes(spec, parts),
        split_target(parts.scored.store, spec.protocol, 0),
    )
    assert set(probes.unlabelled) == set(adapted.rows)
    assert set() < set(probes.few) <= set(probes.held_out)
    assert np.isin(probes.held_out, parts.scored.rows).any() == (protocol == "whole")
    assert not (parts.few and np.isin(probes.held_out, parts.few.rows).any())
    if protocol == "domainbed":
        assert len(probes.held_out) == 0.2 * 60


def test_where_every_image_is_scored_the_peeked_ones_are_left_out_of_that_score(toy):
    data = toy()
    training = train(
        plan_trial(data, "dann", "toy", protocol="whole", steps=12, eval_every=12), data
    )
    stored, [last] = training.predictions(), training.history
    correct, peeked = (
        100.0 * (stored["target"][-1] == stored["target_labels"]),
        stored["target_peeked"],
    )
    assert int(peeked.sum()) == 12
    assert last.target["accuracy"] == pytest.approx(correct.mean())
    assert last.peeks["few"] == pytest.approx(correct[peeked].mean())
    assert last.target_unpeeked["accuracy"] == pytest.approx(correct[~peeked].mean())


def test_a_trial_stores_features_with_their_labels_and_pictures_if_the_method_has_any(
    quickstart_data,
):
    training = train(plan_trial(quickstart_data, "source_only"), quickstart_data)
    outputs = training.outputs()
    features, predictions = outputs["features"], outputs["predictions"]
    assert (len(features["source"]), len(features["target"])) == (60, 300)
    assert features["target"].dtype == torch.float16 and "pictures" not in outputs
    assert torch.equal(features["target_labels"], predictions["target_labels"])

    pictures = train(plan_trial(quickstart_data, "dsn"), quickstart_data).outputs()["pictures"]
    assert [caption.split()[0] for caption in pictures] == [str(i) for i in range(len(pictures))]
    assert {(images.dtype, images.dim()) for images in pictures.values()} == {(torch.uint8, 4)}


def test_patience_ends_a_trial_after_so_many_evaluations_without_a_better_validation(toy):
    data = toy()
    spec = plan_trial(data, "source_only", "toy", steps=30, eval_every=1)
    curve = [evaluation.source_val for evaluation in train(spec, data).history]
    expected = next(n for n in range(4, 30) if max(curve[n - 3 : n]) <= max(curve[: n - 3]))

    spec = replace(spec, hparams={**spec.hparams, "patience": 3})
    stopped, resumed = train(spec, data), Training(spec, data, ONE_THREAD)
    resumed.load_state_dict(stopped.state_dict())
    assert stopped.step == expected and f"weights-{expected}" in stopped.outputs()
    assert list(resumed.run()) == []
    assert plan_trial(data, "adda", "toy", patience=3).loop.patience == 0
