import math
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dabench.orchestrator.leaderboard.scores import score_grid
from dabench.orchestrator.records.evaluation import Evaluation
from dabench.orchestrator.records.grid import Entry, GridRecord
from dabench.orchestrator.records.result import Result
from dabench.orchestrator.selection import LEAVE_ONE_OUT, RULES, select

COLUMNS = "source_val", "accuracy", "held_out", "few", "entropy", "info_max", "snd", "dev"
TABLE = {  # by sample and step; step 1 is a warm-up that would win under every rule
    (0, 1): (99, 99, 99, 99, 0.0, 9.0, 9.0, 0.0),
    (0, 2): (95, 60, 70, 50, 0.5, 1.0, 4.0, 0.3),
    (0, 3): (90, 61, 50, 70, 0.5, 1.0, 5.0, 0.3),
    (0, 4): (91, 62, 60, 50, 0.1, 1.0, 4.0, 0.3),
    (1, 1): (99, 99, 99, 99, 0.0, 9.0, 9.0, 0.0),
    (1, 2): (90, 80, 50, 50, 0.5, 1.0, 4.0, 0.1),
    (1, 3): (90, 64, 50, 50, 0.5, 2.0, 4.0, 0.3),
    (1, 4): (92, 65, 55, 50, 0.5, 1.0, 4.0, 0.3),
}
WINNERS = {
    "source_val": (0, 2),
    "last": (1, 4),
    "oracle": (1, 2),
    "domainbed_oracle": (0, 4),
    "target_val": (0, 3),
    "entropy": (0, 4),
    "info_max": (1, 3),
    "snd": (0, 3),
    "dev": (1, 2),
    "bnm": (0, 2),
    "class_ami": (1, 3),
    "neighbours": (0, 4),
}


def point(step, source_val=50, accuracy=50, held_out=50, few=50, **label_free):
    peeks = {"held_out": held_out, "few": few}
    return Evaluation(step, step > 1, source_val, {"accuracy": accuracy}, {}, 0, label_free, peeks)


HISTORIES = {
    sample: [point(s, **dict(zip(COLUMNS, TABLE[sample, s], strict=True))) for s in (1, 2, 3, 4)]
    for sample in (0, 1)
}
WINNERS["agreement"] = WINNERS["neighbours"]
for rule in "bnm", "class_ami", "neighbours", "agreement":
    for sample, history in HISTORIES.items():
        for e in history:
            e.label_free[rule] = float((sample, e.step) == WINNERS[rule] or not e.competes)


def winner(*arguments):
    choice = select(*arguments)
    return choice and (choice.sample, choice.evaluation.step)


def entry(trial_id, sample=0, task="a+b:c", method="dann", setting="da", **others):
    hparams = {"setting": setting, "backbone": "lenet", "steps": 4, "protocol": "default"}
    place = "toy", task, method, "", 0, sample, hparams
    return replace(Entry(trial_id, *place, "user", "", ["accuracy"], False, True, 1), **others)


def scores(rule, trials, early_stopping=False):
    """`trials` pairs each entry with its history, or with a result that is not `done`."""
    grid = GridRecord("toy", rule, [own for own, _ in trials], early_stopping)
    results = {e.trial_id: r if isinstance(r, Result) else Result("done", 4, r) for e, r in trials}
    return score_grid(grid, results, [rule])


@pytest.mark.parametrize("rule", [rule for rule in RULES if rule != LEAVE_ONE_OUT])
def test_each_rule_picks_the_best_of_its_own_column(rule):
    assert winner(rule, HISTORIES) == WINNERS[rule]


def test_where_source_validation_is_blind_only_the_rules_that_read_it_take_sample_0s_last_step():
    for rule, expected in WINNERS.items():
        assert winner(rule, HISTORIES, False) == (
            (0, 4) if rule in ("source_val", "last") else expected
        )


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.sampled_from([math.nan, 0.7, 0.8]), min_size=6, max_size=6), st.randoms())
def test_ties_go_to_the_later_step_then_the_lower_sample_and_nan_never_wins(values, random):
    places = [(sample, step) for step in (3, 2) for sample in (0, 1, 2)]  # in order of preference
    best = max((value for value in values if not math.isnan(value)), default=None)
    shuffled, histories = random.sample(list(zip(places, values, strict=True)), 6), {}
    for (sample, step), value in shuffled:
        histories.setdefault(sample, []).append(point(step, value))
    assert winner("source_val", histories) == (best and places[values.index(best)])


def test_a_rule_that_read_scored_labels_is_scored_on_the_other_images():
    trials = [(entry("x"), [replace(point(2, accuracy=60), target_unpeeked={"accuracy": 55})])]
    means = {
        rule: scores(rule, trials)[0].mean for rule in ("target_val", "domainbed_oracle", "last")
    }
    assert means == {"target_val": 55, "domainbed_oracle": 55, "last": 60}


def test_leave_one_domain_out_picks_by_the_mean_over_left_out_sources_which_are_not_rows():
    # Means at steps 2, 3, 4: sample 0 has 50, 55, 60; sample 1 has 45, 65, 40.
    curves = {("0", "a"): (90, 50, 60), ("0", "b"): (10, 60, 60)}
    curves |= {("1", "a"): (40, 70, 0), ("1", "b"): (50, 60, 80)}
    trials = [(entry(str(sample), sample), history) for sample, history in HISTORIES.items()] + [
        (
            entry(main + left, int(main), f"rest:{left}", stands_in_for=main),
            [point(step, accuracy=value) for step, value in enumerate(curve, start=2)],
        )
        for (main, left), curve in curves.items()
    ]
    [score] = scores(LEAVE_ONE_OUT, trials)
    assert (score.chosen, score.mean, score.samples) == ({0: ("1", 3)}, 64, 2)

    trials[-1] = trials[-1][0], Result("failed")
    [waiting], [unaffected] = scores(LEAVE_ONE_OUT, trials), scores("last", trials)
    assert (waiting.seeds, waiting.note) == (0, "1 failed")
    assert (unaffected.mean, unaffected.note) == (65, "")


@pytest.mark.parametrize(
    ("rule", "evaluation", "note"),
    [
        (LEAVE_ONE_OUT, point(2), "needs a grid with `selection: leave_one_domain_out`"),
        ("source_val", point(2, math.nan), "no step has a validation score"),
        ("snd", point(2), "no step has a label-free score"),
        ("target_val", replace(point(2), peeks={}), "no target image with a label"),
        ("oracle", replace(point(2), target={}), "unknown: no target labels"),
    ],
)
def test_a_rule_that_cannot_apply_gives_an_empty_cell_with_its_reason(rule, evaluation, note):
    [score] = scores(rule, [(entry("x"), [evaluation])])
    assert math.isnan(score.mean) and score.note.startswith(note)


def test_without_target_labels_a_label_free_rule_still_names_the_winner():
    trials = [(entry(str(s), s), [replace(e, target={}) for e in HISTORIES[s]]) for s in HISTORIES]
    assert scores("info_max", trials)[0].chosen == {0: ("1", 3)}


def test_a_dg_row_chosen_with_target_images_says_so_and_a_ceiling_keeps_its_own_validation():
    settings = "da", "dg", "supervised"
    rows = scores("entropy", [(entry(s, method=s, setting=s), HISTORIES[0]) for s in settings])
    assert [(row.mean, row.note) for row in rows] == [
        (62, ""),
        (62, "chosen with target images"),
        (60, ""),
    ]


def test_a_pruned_sample_is_out_of_the_race_only_in_a_grid_that_prunes():
    stump = Result("stopped", 2, HISTORIES[1][:2], pruned=True)
    trials = [(entry("0"), HISTORIES[0]), (entry("1", 1), stump)]
    [pruning], [patient] = scores("entropy", trials, early_stopping=True), scores("entropy", trials)
    assert (pruning.chosen, pruning.note) == ({0: ("0", 4)}, "1 stopped early")
    assert (patient.seeds, patient.note) == (0, "1 stopped")


def test_a_row_that_skips_a_task_has_no_average():
    places = [("whole", task) for task in "abc"] + [("part", task) for task in "ab"]
    rows = scores("last", [(entry(m + t, task=t, method=m), HISTORIES[0]) for m, t in places])
    assert [row.method for row in rows if row.task == "average"] == ["whole"]
