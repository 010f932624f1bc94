import json

import numpy as np
import pytest
from scipy import stats

from dabench.orchestrator.display.cells import span
from dabench.orchestrator.display.view import lay_out
from dabench.orchestrator.leaderboard.inference import Interval
from support.made_up import MadeUpGrid

BACK = "digits/usps:mnist"


def rows(grid, task="mnist:usps", selection=None, metric="accuracy", details=False):
    table = grid.tables().under(selection, details)
    table = table[(table.task == task) & (table.metric == metric)]
    return {f"{row.method} {row.variant}".strip(): row for row in table.itertuples()}


def test_a_gain_is_paired_by_seed_and_measured_against_the_gap_to_train_on_target(grid):
    grid.row("source_only", [50, 60, 70]).row("dann", [59, 70, 81]).row("target_only", [90] * 3)
    dann = rows(grid)["dann"]
    expected = stats.ttest_rel([59, 70, 81], [50, 60, 70]).confidence_interval()
    assert (dann.baseline, dann.gain) == ("source_only", pytest.approx(10))
    assert (dann.gain_seeds_low, dann.gain_seeds_high) == pytest.approx(tuple(expected))
    assert dann.gap_covered == pytest.approx(100 / 3)
    assert json.loads(dann.by_seed) == pytest.approx({"0": 59, "1": 70, "2": 81})
    assert (dann.worst_seed, dann.worst_seed_score) == (0, pytest.approx(59))


@pytest.mark.parametrize(
    "other",
    [{"backbone": "resnet8"}, {"steps": 200}, {"weights": "abc"}, {"image_size": 32},
     {"batch_size": 8}, {"augment": "flip"}, {"protocol": "adda"}, {"data": "modified"},
     {"setting": "semi"}],
    ids=lambda other: next(iter(other)),
)  # fmt: skip
def test_source_only_with_another_recipe_is_no_baseline(grid, other):
    grid.row("source_only", [50, 60], **other).row("dann", [70, 80])
    assert np.isnan(rows(grid)["dann"].gain)


def test_of_several_baselines_the_one_trained_most_alike_is_taken(grid):
    grid.row("source_only", [50, 50]).row("source_only", [60, 60], variant="lr=0.1", lr=0.1)
    grid.row("dann", [70, 70], lr=0.1)
    assert rows(grid)["dann"].baseline == "source_only (lr=0.1)"


def test_negative_transfer_is_flagged_and_a_smaller_angle_is_a_gain(grid):
    metrics = "accuracy", "angle_error"
    for method, seeds in {"source_only": [60, 62], "dann": [70, 73], "sa": [54.5, 56.5]}.items():
        grid.row(method, seeds, metrics=metrics)
    for metric in metrics:
        found = rows(grid, metric=metric)
        assert (found["dann"].gain, found["sa"].gain) == pytest.approx((10.5, -5.5))
        assert (found["dann"].negative_transfer, found["sa"].negative_transfer) == (False, True)
        assert (found["dann"].mark, found["dann"].worst_seed) == ("best", 0)
    assert [row[-1][-1] == "↓" for row in lay_out(grid.tables())[0].rows] == [False, False, True]


def test_a_ceiling_below_source_only_gives_no_share_of_the_gap(grid):
    grid.row("source_only", [60, 60]).row("dann", [50, 50]).row("target_only", [55, 55])
    assert np.isnan(rows(grid)["dann"].gap_covered)


def marks(grid):
    return {name: row.mark for name, row in rows(grid).items()}


def test_a_task_has_one_star_among_all_rows_without_target_labels(grid):
    grid.row("source_only", [60, 62, 64]).row("dann", [80, 82, 84.5])
    grid.row("shot", [90, 92, 94], setting="source_free", backbone="resnet8")
    grid.row("dsn", [95, 97, 99], setting="semi").row("mcc", [94, 96, 98], setting="semi")
    grid.row("target_only", [99] * 3)
    assert {name: mark for name, mark in marks(grid).items() if mark} == {"shot": "best"}
    assert [row.rank for row in rows(grid).values()][:5] == [3, 2, 1, 1, 2]


def test_as_good_is_told_from_too_few_seeds_and_from_worse(grid):
    grid.row("dann", [80, 82, 84]).row("dan", [79.5, 81.5, 83.5]).row("sa", [70, 72, 74])
    grid.row("adda", [90, 60, 85])
    assert marks(grid) == {"dann": "best", "dan": "tied", "sa": "", "adda": "unsure"}
    assert [row[-1][-1] for row in lay_out(grid.tables())[0].rows] == ["★", "≈", "2", "?"]


def test_two_seeds_show_a_large_gap_and_never_that_a_row_is_as_good(grid):
    grid.row("dann", [76, 77]).row("dan", [75.5, 76.5]).row("sa", [2, 3.5]).row("mcc", [60, 60])
    assert marks(grid) == {"dann": "best", "dan": "unsure", "sa": "", "mcc": ""}
    assert rows(grid)["dann"].seeds_to_separate > 2


def test_means_that_print_alike_tie(tmp_path):
    grid = MadeUpGrid(tmp_path, images=5000).row("dann", [80.02]).row("adda", [80]).row("sa", [20])
    assert marks(grid) == {"dann": "best", "adda": "best", "sa": ""}


def test_rows_without_shared_seeds_are_not_called_worse(grid):
    grid.row("dann", [80, 81]).row("adda", {2: 20, 3: 21}).row("sa", [20, 21])
    assert marks(grid) == {"dann": "best", "adda": "unsure", "sa": ""}


def test_a_loss_that_may_be_chance_is_no_negative_transfer(grid):
    grid.row("source_only", [100, 100, 100]).row("dann", [100, 99.5, 100])
    assert rows(grid)["dann"].gain < 0 and not rows(grid)["dann"].negative_transfer


@pytest.mark.parametrize(
    "low, text",
    [(-0.03, "-0.03"), (0.004, "+0.004"), (0.0, "+0.0"), (-1e-14, "+0.0"), (-0.06, "-0.1")]
)  # fmt: skip
def test_an_end_of_an_interval_keeps_its_sign(low, text):
    assert span(Interval(low, 2)) == f"{text} to +2.0"


def test_a_row_without_a_threshold_meets_source_only_at_its_best_one(grid):
    for threshold, score in (0.8, 74), (0.95, 82), (0.99, 60):
        grid.row("source_only", [score], variant=str(threshold), unknown_below=threshold)
    found = rows(grid.row("osbp", [89]).row("mcc", [70], unknown_below=0.8))
    assert (found["osbp"].gain, found["osbp"].baseline_differences) == (7, "")
    assert found["mcc"].baseline == "source_only (0.8)"
    assert "The baseline of osbp has the best of" in " ".join(lay_out(grid.tables())[0].notes)


def test_an_average_has_its_worst_task_and_its_mean_rank(grid):
    for method, (there, back) in {"dann": (80, 60), "adda": (70, 60), "sa": (50, 65)}.items():
        grid.row(method, [there] * 2).row(method, [back] * 2, BACK)
    found = rows(grid, "average")
    assert {name: row.rank for name, row in found.items()} == {"dann": 1.75, "adda": 2.25, "sa": 2}
    assert (found["dann"].worst_task, found["dann"].worst_task_score) == ("usps:mnist", 60)


def test_each_score_has_its_distance_to_the_oracle(grid):
    grid.row("dann", [[50, 80, 70], [60, 70, 72]])
    gaps = {rule: rows(grid, selection=rule)["dann"].oracle_gap for rule in ("source_val", "last")}
    assert gaps == pytest.approx({"source_val": 21, "last": 5})


def test_cost_counts_every_search_sample_and_the_share_of_the_device(grid):
    grid.row("dann", [50, 50]).row("dann", [60, 60], sample=1, lr=0.1)
    grid.row("adda", [50, 50], provenance={"threads": "4"})
    grid.row("dsn", [50, 50], provenance={"threads": "4", "gpu_share": "0.25"})
    costs = {name: row.device_seconds for name, row in rows(grid).items()}
    assert costs == {"dann": 20, "adda": 40, "dsn": 2.5}


def test_predictions_are_read_at_the_chosen_step_and_only_where_labelled(tmp_path):
    labels = [0] * 20 + [1] * 60 + [-1] * 20
    grid = MadeUpGrid(tmp_path, classes=["cat", "dog", "unseen"])
    grid.row("dann", [[40, 100], [50, 100]], labels=labels, metrics=("accuracy", "class_accuracy"))
    last = rows(grid, selection="last", details=True)["dann"]
    assert json.loads(last.by_class) == {"cat": 100, "dog": 100}
    first = rows(grid, metric="class_accuracy", details=True)["dann"]
    assert np.mean(list(json.loads(first.by_class).values())) == pytest.approx(first.mean)


def test_images_that_a_rule_peeked_at_are_in_none_of_its_statistics(grid):
    grid.row("dann", [70], peeked=100, metrics=("class_accuracy",))
    dann = rows(grid, selection="target_val", metric="class_accuracy", details=True)["dann"]
    assert dann.mean != pytest.approx(70)
    assert np.mean(list(json.loads(dann.by_class).values())) == pytest.approx(dann.mean)


def test_the_interval_over_images_is_centred_on_the_gain_and_narrows_with_more_images(tmp_path):
    widths = []
    for images in 200, 3200:
        grid = MadeUpGrid(tmp_path / str(images), images=images)
        grid.row("source_only", [50, 60, 70]).row("dann", [60, 75, 75])
        dann = rows(grid, details=True)["dann"]
        assert (dann.gain_images_low + dann.gain_images_high) / 2 == pytest.approx(10, abs=0.5)
        widths.append(dann.gain_images_high - dann.gain_images_low)
    assert widths[0] / widths[1] == pytest.approx(4, rel=0.2)
