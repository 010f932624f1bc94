from statistics import harmonic_mean

import numpy as np
import pytest
from sklearn.metrics import recall_score, roc_auc_score

from dabench.metrics import METRICS, OPEN_SET_METRICS, label_scores
from dabench.orchestrator.leaderboard.open_set import open_set_interval
from dabench.orchestrator.verdict.sampled_hos import OpenSample

UNKNOWN = 4


def guesses(truth, right, random):
    return np.where(random.rand(len(truth)) < right, truth, random.randint(5, size=len(truth)))


def by_sklearn(predicted, truth):
    known = 100 * recall_score(truth, predicted, labels=[0, 1, 3], average="macro")
    unknown = 100 * recall_score(truth == UNKNOWN, predicted == UNKNOWN)
    hos = harmonic_mean([known, unknown])
    return {"hos": hos, "known_accuracy": known, "unknown_recall": unknown}


def test_open_set_metrics_agree_with_sklearn_on_unequal_classes_of_which_one_has_no_image():
    truth = np.repeat([0, 1, 3, UNKNOWN], [5, 40, 15, 100])
    predicted = guesses(truth, 0.6, np.random.RandomState(0))
    scores = label_scores(predicted, truth, UNKNOWN)
    assert {m: scores[m] for m in OPEN_SET_METRICS} == pytest.approx(by_sklearn(predicted, truth))


@pytest.mark.parametrize("seed", range(5))
def test_auroc_agrees_with_sklearn_where_doubts_tie(seed):
    random = np.random.RandomState(seed)
    truth = random.randint(5, size=80)
    doubts = random.randint(6, size=80) + 2.0 * (truth == UNKNOWN)
    expected = 100 * roc_auc_score(truth == UNKNOWN, doubts)
    assert label_scores(truth, truth, UNKNOWN, doubts)["auroc"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("predicted", "hos"),
    [([0, 0, 0, 0, 4, 4, 4, 4, 0, 0], 68.57), ([4] * 10, 0), ([0] * 10, 0), ([1] * 10, 0)],
)
def test_hos_has_its_worked_value_and_is_zero_for_a_constant_answer(predicted, hos):
    truth = np.repeat([0, UNKNOWN], 5)
    assert label_scores(np.array(predicted), truth, UNKNOWN)["hos"] == pytest.approx(hos, abs=0.01)


@pytest.mark.parametrize(("truth", "unknown"), [([0, 1], 4), ([4, 4], 4), ([0, 4], None)])
def test_there_is_no_open_set_score_without_both_kinds_of_image(truth, unknown):
    scores = label_scores(np.array([0, 4]), np.array(truth), unknown)
    assert scores.keys() == {"accuracy", "class_accuracy"}


@pytest.mark.parametrize("metric", OPEN_SET_METRICS)
def test_the_interval_of_a_gain_agrees_with_resampling_each_image(metric):
    random = np.random.RandomState(0)
    truth = np.repeat([0, 1, 3, UNKNOWN], [20, 60, 30, 90])
    answers = [(guesses(truth, 0.8, random), guesses(truth, 0.4, random)) for _ in range(2)]

    def gain(at):
        ours, theirs = (
            np.mean([label_scores(seed[row][at], truth[at], UNKNOWN)[metric] for seed in answers])
            for row in (0, 1)
        )
        return ours - theirs

    classes = [np.flatnonzero(truth == label) for label in np.unique(truth)]
    gains = [gain(np.concatenate([random.choice(c, len(c)) for c in classes])) for _ in range(600)]
    seeds = [(3 * np.arange(len(truth)), truth, *pair) for pair in answers]
    found = open_set_interval(METRICS[metric], seeds, UNKNOWN)
    assert found == pytest.approx(np.quantile(gains, [0.025, 0.975]), abs=1.5)


def test_intervals_from_fifty_labels_cover_the_whole_targets_hos_and_gain(monkeypatch):
    monkeypatch.setattr("dabench.orchestrator.verdict.sampled_hos.DRAWS", 1000)
    random = np.random.RandomState(0)
    truth = np.repeat([0, 1, 2, 3, UNKNOWN], [600, 900, 1200, 600, 1500])
    ours = guesses(truth, 0.9, random)
    theirs = guesses(ours, 0.8, random)
    whole, baseline = (label_scores(p, truth, UNKNOWN)["hos"] for p in (ours, theirs))
    covered, widths = [], []
    for _ in range(200):
        at = random.choice(len(truth), 50, replace=False)
        sample = OpenSample(truth[at], UNKNOWN)
        found = sample.scores(ours[at]) | sample.gain(ours[at], theirs[at])
        covered.append([
            found["hos_low"] <= whole <= found["hos_high"],
            found["gain_low"] <= whole - baseline <= found["gain_high"],
        ])  # fmt: skip
        widths.append(found["hos_high"] - found["hos_low"])
    assert np.mean(covered, 0).min() > 0.9 and np.mean(widths) < 25
