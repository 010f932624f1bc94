from dataclasses import replace

import pytest
from scipy.stats import kstest, loguniform, uniform

from dabench.hparams import LogUniform, Uniform
from dabench.methods import list_methods
from dabench.orchestrator.grid.plan import count_trials
from dabench.orchestrator.grid.search import draw
from dabench.orchestrator.records.grid import GridRecord
from dabench.orchestrator.records.result import Result


def drawn(plan, key, cell=0):
    return [hparams[key] for hparams in plan.cells[cell].samples(0).values()]


@pytest.mark.parametrize("method", list_methods())
def test_every_methods_space_gives_valid_samples_of_one_budget_and_backbone(plan, method):
    row = {"methods": [method], "datasets": ["pacs/rest:sketch"]}
    row["assignments"] = {"backbone": "lenet"} if method == "cogan" else {}
    if method == "osbp":
        row |= {"datasets": ["office31/dslr:webcam"], "assignments": {"protocol": "open"}}
    row["baselines"] = False
    [cell] = plan(**row, samples=50).cells
    assert len(cell.samples(0)) > 1
    assert cell.samples(0)[0] == plan(**row).cells[0].hparams
    fixed = "steps", "eval_every", "backbone", "weights", "image_size", "protocol", "setting"
    assert len({tuple(map(h.get, fixed)) for h in cell.samples(0).values()}) == 1


@pytest.mark.parametrize(
    ("space", "law"), [(Uniform(2, 5), uniform(2, 3)), (LogUniform(1e-5, 1), loguniform(1e-5, 1))]
)
def test_draws_follow_their_distribution(space, law):
    assert kstest([draw(space, "lr", sample, 1.0) for sample in range(2000)], law.cdf).pvalue > 0.01


def test_draws_are_the_same_everywhere_and_for_ever():
    """Trial ids hang on these."""
    assert [draw(LogUniform(1e-5, 1), "lr", sample, 1.0) for sample in (1, 2, 3)] == [
        0.006678,
        0.006643,
        0.0003168,
    ]
    assert [draw(LogUniform(1e-5, 1), "lr", 1, 1.0, seed) for seed in (0, 1)] == [0.2672, 0.02907]


def test_by_seed_gives_each_seed_its_own_draws_and_the_same_default(plan):
    def rates(by_seed, seeds):
        planned = plan(f"search: {{samples: 3, by_seed: {by_seed}}}", seeds=seeds)
        assert count_trials(planned.grid, planned.cells[0]) == len(planned.trials)
        return {(t.spec.seed, t.entry.sample): t.spec.hparams["lr"] for t in planned.trials}

    shared, own = rates("false", 2), rates("true", 2)
    assert [shared[0, sample] == shared[1, sample] for sample in range(3)] == [True] * 3
    assert own[0, 0] == own[1, 0] == shared[0, 0]
    assert len(set(own.values())) == 5
    assert rates("true", [1]).items() <= own.items()  # other seeds move no draw


def test_more_samples_or_another_key_move_no_draw(plan):
    wider = plan("search: {samples: 9, space: {batch_size: {uniform: [8, 64]}}}")
    assert drawn(wider, "lr")[:4] == drawn(plan(samples=4), "lr")
    assert all(type(size) is int and 8 <= size <= 64 for size in drawn(wider, "batch_size"))


@pytest.mark.parametrize(
    "text",
    ["set: {lr: 0.5}", "methods: [{dann: {lr: 0.5}}]", "datasets: [{quickstart: {lr: 0.5}}]"],
)
def test_a_key_that_the_user_fixed_is_not_searched(plan, text):
    assert drawn(plan(text, samples=4), "lr") == [0.5] * 4


def test_in_the_grids_own_space_set_gives_sample_0_and_a_variant_still_fixes(plan):
    planned = plan("""
methods: [dann, {dann: {lr: 3}}]
set: {lr: 1}
search: {samples: 3, space: {dann.lr: [2]}}""")
    assert (drawn(planned, "lr"), drawn(planned, "lr", cell=1)) == ([1, 2, 2], [3, 3, 3])


def test_a_configuration_that_is_drawn_twice_is_one_sample(plan):
    [cell] = plan(samples=2).cells
    fixed = [f"{key}={cell.hparams[key]}" for key in cell.searched if key != "lr"]
    planned = plan("search: {samples: 30, space: {lr: [1, 2]}}", assignments=fixed)
    assert sorted(drawn(planned, "lr")) == [cell.hparams["lr"], 1, 2]


def test_a_pruned_trial_is_trained_in_full_by_any_grid_that_does_not_prune(plan):
    pruning = plan("search: {samples: 3, early_stopping: true}")
    results = dict.fromkeys(pruning.record.trials, Result("stopped", pruned=True))
    assert [trial.entry.sample for trial in pruning.to_train(results, True)] == [0]
    assert len(plan(samples=3).to_train(results, False)) == 3
    interrupted = {trial_id: replace(result, pruned=False) for trial_id, result in results.items()}
    assert len(pruning.to_train(interrupted, False)) == 3
    assert GridRecord.from_json(pruning.record.to_json()).early_stopping
