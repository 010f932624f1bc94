"""The grid `adapt`, with a random ResNet in place of its backbones."""

import json
import shlex
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import dabench
from dabench.orchestrator.grid.plan import plan_grid
from dabench.orchestrator.leaderboard.tables import Tables
from dabench.orchestrator.records.result import Result
from dabench.orchestrator.report.page import render
from dabench.orchestrator.selection import NOT_STORED
from dabench.orchestrator.verdict.candidates import Candidate, baseline_of, read_candidates
from dabench.orchestrator.verdict.panel import panels
from dabench.orchestrator.verdict.recommendation import recommend
from dabench.orchestrator.verdict.reliability import doubt
from dabench.orchestrator.verdict.winners import find_winners
from dabench.orchestrator.workspace.data_folder import DataFolder
from dabench.orchestrator.workspace.workspace import Workspace
from support.in_process import command
from support.shop import Shop


class Adapted(Shop):
    def __init__(self, folder):
        super().__init__(folder)
        self.runs = folder / "my runs"
        self.arguments = [f"--set={key}={value}" for key, value in self.keys.items()]
        self.arguments += ["--workspace", self.runs, "--data-dir", self.data, "--in-process"]
        self.printed = self.run("-d", "shop/studio:street")
        self.tables = Tables.load(Workspace(self.runs))

    def run(self, *arguments):
        return command("grid", "run", "adapt", *self.arguments, *arguments).stdout

    def adapt(self, task, methods=(), keys=None, **options):
        return self.finish(self.grid(methods, task, "adapt", keys, **options))

    def follow(self, start, *replacements):
        """Runs the command that the verdict prints."""
        [line] = (line for line in self.printed.splitlines() if line.startswith(f"  {start}"))
        return command(*(dict(replacements).get(word, word) for word in shlex.split(line)[1:]))


@pytest.fixture(scope="module")
def adapted(tmp_path_factory):
    return Adapted(tmp_path_factory.mktemp("adapt"))


def test_another_backbone_leaves_out_the_rows_that_need_clip_or_an_open_set(adapted):
    assert [e.method for e in adapted.tables.grid.entries] == ["source_only", "mcc", "smoothed"]


def test_the_verdicts_commands_label_the_target_and_list_images_to_check(adapted, tmp_path):
    output, images = tmp_path / "labels.csv", ("IMAGES", adapted.photos / "street")
    done = adapted.follow("dabench trial predict", images, ("labels.csv", output))
    assert "not the chance that a label is right" in done.stderr and "unlike" not in done.stderr
    labels = pd.read_csv(output)
    assert len(labels) == 28
    assert list(labels.label) == list(labels.path.str.extract(r"(\w+)-\d+\.png")[0])
    adapted.follow("dabench trial check", ("check.csv", tmp_path / "check.csv"))
    assert set(pd.read_csv(tmp_path / "check.csv").path) == set(labels.path)


def test_predict_warns_of_images_that_are_unlike_the_target(adapted, tmp_path):
    images = ("IMAGES", adapted.photos / "noise"), ("labels.csv", tmp_path / "labels.csv")
    assert "unlike those that the model" in adapted.follow("dabench trial predict", *images).stderr


def test_winners_marks_the_verdicts_model_and_under_no_other_rule(adapted):
    places = "--workspace", adapted.runs
    [verdict] = json.loads(command("trial", "verdict", "adapt", *places, "--json").stdout)
    winners = dabench.winners("adapt", workspace=adapted.runs)
    [best] = winners[winners.recommended].itertuples()
    assert (best.trial_id, best.step) == (verdict["trial_id"], verdict["step"])
    assert best.rule_score == verdict["score"] == winners.rule_score.max()
    assert verdict["reliable"] and dabench.verdict("adapt", workspace=adapted.runs).reliable.all()
    assert adapted.printed.split("\n")[3].startswith(f"Use {best.method}: trial {best.trial_id}")
    other = dabench.winners("adapt", selection="info_max", workspace=adapted.runs)
    assert not other.recommended.any()


def test_the_score_is_the_share_of_labels_that_follow_the_trusted_rows_mean(adapted):
    tables = adapted.adapt("shop/studio:noise", name="noise")
    files = sorted((adapted.photos / "noise").iterdir())
    models = {
        t: dabench.load_model(t, workspace=tables.workspace.folder.uri) for t in tables.results
    }
    shares = {trial_id: model(adapted.pixels(files)) for trial_id, model in models.items()}
    voted = sum(own for t, own in shares.items() if not tables.vote.objections[t]).argmax(1)
    for winner in find_winners(tables):
        expected = (shares[winner.trial_id].argmax(1) == voted).float().mean()
        assert winner.rule_score == pytest.approx(float(expected))


def test_models_that_have_learned_little_get_no_advice_but_a_safest_model(adapted):
    [verdict] = recommend(adapted.adapt("shop/studio:street", keys={"steps": 1}, name="short"))
    assert not verdict.reliable and not verdict.rare_classes
    assert verdict.headline.startswith("None of these models is reliable: ")
    assert f"The safest is {verdict.model}: trial {verdict.trial_id}" in verdict.headline


def test_a_witness_is_not_believed_against_another_or_far_from_the_source(adapted, monkeypatch):
    [panel] = panels(adapted.tables)
    chosen, stored = panel.voted, adapted.tables.predictions.tensors
    assert doubt(chosen, panel.candidates) == ""

    class Contrary(Candidate):
        def probabilities_of(self, rows):
            return np.roll(super().probabilities_of(rows), 1, axis=1)

    entry = replace(chosen.entry, hparams=chosen.entry.hparams | {"backbone": "resnet50"})
    assert "disagree" in doubt(chosen, [chosen, Contrary(chosen.winner, entry, chosen.tables)])

    def moved(trial_id, name):
        found = stored(trial_id, name)
        return found | ({"target": -found["target"] - 100} if name == "features" else {})

    monkeypatch.setattr(adapted.tables.predictions, "tensors", moved)
    assert "unlike any of the source's classes" in doubt(chosen, panel.candidates)


def test_a_method_that_fills_the_missing_class_is_neither_heard_nor_recommended(adapted):
    methods = ["source_only", "shot", "shot: {beta: 0}", "smoothed: {of: shot}"]
    keys = {"shot.target_lr_ratio": 1}
    tables = adapted.adapt("shop/studio:sorted", methods, keys, name="filling")
    source_only, *others = find_winners(tables)
    assert source_only.accuracy == 100 > max(winner.accuracy for winner in others[:2])
    assert all("similar images" in tables.vote.objections[w.trial_id] for w in others)
    [verdict] = recommend(tables)
    assert (verdict.model, verdict.score, verdict.rare_classes) == ("source_only", 1, ["blue"])
    assert "few or no images of 1 of the 3 classes: blue" in verdict.risks[0]


def test_without_source_only_nothing_is_reliable_and_the_absent_row_is_named(adapted):
    grid, results = adapted.tables.grid, dict(adapted.tables.results)
    results |= {e.trial_id: Result("failed") for e in grid.entries if e.method != "mcc"}
    [verdict] = recommend(Tables(grid, results, adapted.tables.workspace))
    assert (verdict.model, verdict.reliable, verdict.changed) == ("mcc", False, None)
    assert verdict.risks == [
        "Some trials have no score, and did not compete: source_only, smoothed."
    ]


def test_scrambled_target_labels_change_no_verdict(adapted):
    right, scrambled = (adapted.adapt(f"{s}/studio:sorted", name=s) for s in ("shop", "mixed"))
    assert find_winners(right)[0].accuracy == 100 > find_winners(scrambled)[0].accuracy
    [ours], [theirs] = recommend(right), recommend(scrambled)
    assert ours == replace(theirs, task=ours.task, trial_id=ours.trial_id)


def test_an_open_set_gets_a_model_that_learned_unknown_if_it_is_reliable(adapted, monkeypatch):
    tables = adapted.adapt("shop/studio:street", keys={"protocol": "open"}, name="open")
    causes = {e.method: tables.vote.objections[e.trial_id] for e in tables.grid.entries}
    closed = dict.fromkeys(("mcc", "smoothed"), "made for a closed set")
    assert causes == {"source_only": "", "osbp": "", **closed}
    for cause, model in ("", "osbp"), ("any doubt", "source_only"):
        monkeypatch.setattr("dabench.orchestrator.verdict.panel.doubt", lambda *_, c=cause: c)
        assert recommend(tables)[0].model == model


def test_trials_that_stored_no_probabilities_say_so_and_leave_source_only(adapted):
    trained = [entry for entry in adapted.tables.grid.entries if not entry.parents]
    results = {
        trial_id: replace(r, files={n: f for n, f in r.files.items() if n != "probabilities"})
        for trial_id, r in adapted.tables.results.items()
    }
    tables = Tables(replace(adapted.tables.grid, entries=trained), results, Workspace(adapted.runs))
    [verdict] = recommend(tables)
    assert (verdict.model, verdict.reliable) == ("source_only", False)
    assert "ran before dabench stored" in verdict.headline
    labelled = adapted.adapt("shop/studio:sorted", ["mcc"], name="labelled")
    [(trial_id, result)] = labelled.results.items()
    old = replace(labelled, results={trial_id: replace(result, files={})})
    assert old.standings()[0].score.note == NOT_STORED


def test_the_report_opens_with_the_verdict(adapted):
    main = render(adapted.tables).partition("<main>")[2]
    assert main.lstrip().startswith('<section id="verdict"')
    assert recommend(adapted.tables)[0].headline in main and "not ranked" not in main


def test_several_tasks_get_one_line_each(adapted):
    printed = adapted.run("-d", "shop/studio:street", "-d", "shop/studio:noise", "--name", "two")
    street, noise = printed.splitlines()[-2:]
    assert street.startswith("shop/studio:street: use ") and len(printed.splitlines()) < 6
    assert noise.startswith("shop/studio:noise: ")


def test_an_averaged_source_only_is_not_the_baseline_of_a_plain_method(adapted):
    methods = ["source_only: {weight_average: sma}", "source_only", "mcc"]
    tables = adapted.adapt("shop/studio:street", methods, name="averaged")
    averaged, plain, mcc = candidates = read_candidates(tables, find_winners(tables))
    assert baseline_of(mcc, candidates) is plain
    assert list(map(str, mcc.differences(averaged))) == ["weight_average none against sma"]


def test_a_tiny_target_is_refused_before_training(adapted):
    with pytest.raises(dabench.InputError, match="only 3 target images"):
        plan_grid(adapted.grid((), "shop/studio:few", "adapt"), DataFolder(adapted.data))


def test_neighbours_is_refused_before_training_without_frozen_features(adapted):
    grid = adapted.grid(["mcc"], keys={"frozen": False}, selection="neighbours")
    with pytest.raises(dabench.InputError, match="Add --set frozen=true"):
        plan_grid(grid, DataFolder(adapted.data))
