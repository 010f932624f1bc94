"""What the loop offers a method's stages."""

import math
from copy import deepcopy
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from dabench.datasets.suite import Domain, Example, Recipe, Suite
from dabench.errors import InputError
from dabench.methods import Method, Settings, SourceStage, Stage, find_method
from dabench.methods.adaptation.dann import DANN
from dabench.orchestrator.records.evaluation import Diverged
from support.local_methods import train_class

TASK, IMAGES = "levels/a+b:c", 21


def levels(first):
    """Each image has one grey level, which tells its domain, its class and itself."""
    examples = [Example(np.full((16, 16, 1), first + i, np.uint8), i % 3) for i in range(IMAGES)]
    return lambda _: [*examples, Example(np.full((16, 16, 1), 255, np.uint8), 0, "test")]


def level(images):
    return (255 * images[:, 0, 8, 8]).round().long().tolist()


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Trains a method with these stages, whose functions take the method as `self`."""
    domains = tuple(Domain(name, levels(60 * i)) for i, name in enumerate("abc"))
    suite = Suite("levels", "", tuple("xyz"), domains, ("a+b:c",), Recipe("lenet", 16, 4, 4, 1e-3))
    monkeypatch.setattr("dabench.datasets.registry.built_in_suites", lambda: {"levels": suite})

    def trained(*stages, setting="da", **keys):
        @dataclass(frozen=True)
        class AnySetting(Settings):
            setting: Literal["dg", "da", "source_free"] = "da"

        class Staged(Method):
            name = "staged"
            settings: AnySetting

            @classmethod
            def plan_stages(cls, settings, steps):
                return list(stages)

        keys = {"setting": setting, "eval_every": 4} | keys
        return train_class(Staged, tmp_path, TASK, **keys)

    return trained


def watch(seen):
    return lambda self, batch: seen.append(batch) or self.source_losses(batch)


def test_hooks_run_in_order_also_in_a_stage_of_no_steps(run):
    events = []

    def stage(name, steps):
        return Stage(
            steps,
            begin=lambda self, data: events.append(f"begin {name}"),
            losses=lambda self, batch: events.append(f"{name} {batch.step}") or {},
            after_step=lambda self, batch, data: events.append("after"),
            end=lambda self, data: events.append(f"end {name}"),
        )

    run(stage("a", 1), stage("b", 0), stage("c", None), stage("d", 0), steps=3)
    assert ", ".join(events) == (
        "begin a, a 0, after, end a, begin b, end b, "
        "begin c, c 1, after, c 2, after, end c, begin d, end d"
    )


def test_a_last_stage_of_no_steps_is_evaluated_and_competes(run):
    def answer_x(self, data):
        self.head.classifier[-1].bias.data[0] = 1e3

    training = run(SourceStage(), Stage(0, begin=answer_x), eval_every=2)
    assert [evaluation.competes for evaluation in training.history] == [False, True]
    assert set(training.predictions()["source_val"][-1].tolist()) == {0}


def test_a_batch_has_each_source_apart_and_the_rows_of_the_targets_images(run):
    batches, whole = [], []
    run(Stage(losses=watch(batches), begin=lambda self, data: whole.extend(data.target())))
    order = level(torch.cat(whole))
    assert sorted(order) == list(range(120, 120 + IMAGES)) and order != sorted(order)
    assert min(map(len, whole)) > 1
    for batch in batches:
        assert level(batch.target) == [order[row] for row in batch.target_rows]
        for index, source in enumerate(batch.sources):
            assert [value // 60 for value in level(source.images)] == [index] * 4
            assert [value % 3 for value in level(source.images)] == source.labels.tolist()


def test_views_are_the_same_images_with_other_draws_and_move_no_first_view(run):
    plain, viewed = [], []
    run(Stage(losses=watch(plain)), augment="domainbed")
    views = {"source_views": ("none",), "target_views": ("none", "task")}
    run(Stage(losses=watch(viewed), **views), augment="domainbed")
    for before, batch in zip(plain, viewed, strict=True):
        assert torch.equal(before.target, batch.target)
        assert torch.equal(before.source.images, batch.source.images)
        assert [value % 3 for value in level(*batch.source_views)] == batch.source.labels.tolist()
        unchanged, again = batch.target_views
        assert all(value >= 120 for value in level(unchanged))
        assert not torch.equal(again, batch.target) and not torch.equal(again, unchanged)


def test_a_pass_over_the_sources_holds_each_training_image_once_and_no_validation_image(run):
    batches = []
    training = run(Stage(losses=watch([]), end=lambda self, data: batches.extend(data.source())))
    expected = [p.store.pixels(p.rows)[:, 0, 0, 0].tolist() for p in training.parts.labelled]
    seen = [value for batch in batches for value in level(batch.images)]
    assert sorted(seen) == sorted(expected[0] + expected[1]) and len(seen) < 2 * IMAGES
    for batch in batches:
        assert {value // 60 for value in level(batch.images)} == {0, 1}
        assert [value % 3 for value in level(batch.images)] == batch.labels.tolist()


def test_the_validation_loss_is_the_mean_over_sources_in_evaluation_mode(run):
    found = []
    stage = Stage(losses=watch([]), end=lambda self, data: found.append(data.validation_loss()))
    training = run(stage)
    method, losses = training.method.eval(), []
    for part in training.parts.validation:
        images = torch.tensor(part.store.pixels(part.rows)).permute(0, 3, 1, 2) / 255
        labels = torch.tensor(part.store.labels[part.rows]).long()
        losses.append(F.cross_entropy(method.predict(images, "source").logits, labels).item())
    assert found == [pytest.approx(sum(losses) / 2)]


@pytest.mark.parametrize(
    "peek",
    [
        {"losses": lambda self, batch: self.source_losses(batch)},
        {"losses": lambda self, batch: batch.sources},
        {"begin": lambda self, data: data.source()},
        {"begin": lambda self, data: data.validation_loss()},
    ],
)
def test_a_source_free_stage_gets_no_source_image(run, peek):
    with pytest.raises((AttributeError, RuntimeError), match="no source images"):
        run(SourceStage(2), Stage(**peek), setting="source_free")


@pytest.mark.parametrize("peek", ["losses", "begin"])
@pytest.mark.parametrize(("kind", "setting"), [(SourceStage, "da"), (Stage, "dg")])
def test_a_source_stage_and_a_dg_method_get_no_target_image(run, peek, kind, setting):
    hooks = {"losses": lambda self, batch: batch.target, "begin": lambda self, data: data.target()}
    with pytest.raises(RuntimeError, match="no target images"):
        run(kind(**{peek: hooks[peek]}), setting=setting)


def test_players_can_take_turns_within_one_batch(run):
    moved = []

    def take_turns(self, batch, optimizer):
        for player in self.head, self.encoder:
            before = [weight.clone() for weight in self.parameters()]
            losses = optimizer.minimise(self.source_losses(batch), only=[player])
            pairs = zip(self.named_parameters(), before, strict=True)
            moved.append({name.split(".")[0] for (name, w), old in pairs if not w.equal(old)})
        return losses

    run(Stage(update=take_turns), weight_decay=0.1)
    assert moved == [{"head"}, {"encoder"}] * 4


@pytest.mark.parametrize(("resets", "steps_known"), [(False, 4), (True, 1)])
def test_a_stage_can_reset_adam(run, resets, steps_known):
    training = run(SourceStage(3), Stage(losses=watch([]), resets_optimizer=resets))
    assert {int(held["step"]) for held in training.optimizer.inner.state.values()} == {steps_known}


def test_a_second_pass_in_bfloat16_sees_the_changed_weights(run):
    logits = []

    def twice(self, batch, optimizer):
        features = torch.ones(2, self.encoder.width)
        for _ in range(2):
            logits.append(self.head(features).logits)
            with torch.no_grad():
                self.head.classifier[-1].weight.mul_(2)
        return {}

    run(Stage(update=twice), precision="bfloat16", steps=1)
    assert logits[0].dtype == torch.bfloat16 and not torch.equal(*logits)


def test_a_logged_value_never_ends_a_trial_but_a_loss_does(run):
    def with_values(self, batch):
        sometimes = torch.tensor(math.nan if batch.step % 2 else 1e9)
        return self.source_losses(batch) | {"sometimes": sometimes, "never": torch.tensor(math.inf)}

    losses = run(Stage(losses=with_values)).history[-1].losses
    assert losses["monitor/sometimes"] == 1e9 and "monitor/never" not in losses
    with pytest.raises(Diverged, match="loss/class"):
        run(Stage(losses=lambda self, b: {"class": self.source_losses(b)["class"] * math.nan}))


@pytest.mark.parametrize(
    ("stages", "setting", "cause"),
    [
        ([Stage(3), Stage(3)], "da", "do not add up"),
        ([Stage(), Stage()], "da", "do not add up"),
        ([Stage(9), Stage()], "da", "do not add up"),
        ([Stage(2), SourceStage()], "da", "only its first stage"),
        ([Stage()], "source_free", "has a SourceStage first"),
        ([Stage(target_views=("mighty",))], "da", "the view 'mighty'"),
        ([SourceStage(reads=("smoothing",))], "da", "reads 'smoothing'"),
    ],
)
def test_stages_that_cannot_run_are_refused_in_the_plan(run, stages, setting, cause):
    with pytest.raises(InputError, match=cause):
        run(*stages, setting=setting)


@pytest.mark.parametrize(
    ("parent", "function"),
    [("adda", "adversarial_losses"), ("sam", "source_losses"), ("mcd", "three_turns")],
)
def test_losses_that_no_stage_would_run_are_refused(parent, function, quickstart_data):
    class Ignored(find_method(parent)):
        name = "ignored"

        def losses(self, batch):
            return {}

    with pytest.raises(InputError, match=f"no stage would run its `losses`.*`{function}`"):
        train_class(Ignored, quickstart_data)


@pytest.mark.parametrize(
    ("parent", "function"),
    [
        *(("dann", "losses"), ("sdat", "losses"), ("sam", "source_losses")),
        *(("coral", "aligning_losses"), ("dsn", "all_losses")),
    ],
)
def test_a_subclass_adds_a_loss_without_encoding_again(parent, function, quickstart_data):
    def with_norm(self, batch):
        losses = getattr(find_method(parent), function)(self, batch)
        with self.encoder.network.register_forward_pre_hook(lambda *_: pytest.fail("again")):
            features = self.last_features()[-1]
        assert features.shape == (4, self.encoder.width)
        return losses | {"norm": features.square().mean()}

    added = type("Added", (find_method(parent),), {"name": "added", function: with_norm})
    ours, theirs = train_class(added, quickstart_data), train_class(added.__base__, quickstart_data)
    assert "loss/norm" in ours.history[-1].losses
    assert not all(map(torch.equal, ours.weights().values(), theirs.weights().values()))
    deepcopy(ours.method)


def test_looking_up_a_frozen_networks_features_agrees_with_computing_them(run):
    gaps = []

    def compare(self, batch):
        looked_up = batch.recall(self.encoder.eval(), 1000)
        gaps.append((looked_up - self.encoder(batch.source.images)).abs().max().item())
        return {}

    run(Stage(losses=compare))
    assert len(gaps) == 4 and max(gaps) < 1e-5


def test_a_stages_losses_run_in_place_of_the_methods(quickstart_data):
    class Pretrained(DANN):
        name = "pretrained"

        @classmethod
        def plan_stages(cls, settings, steps):
            return [SourceStage(2), Stage()]

    history = train_class(Pretrained, quickstart_data).history
    assert ["loss/domain" in evaluation.losses for evaluation in history] == [False, True]


def test_patience_skips_no_later_stage_and_no_end_hook(run):
    idle, keys = {"losses": lambda self, batch: {}}, {"steps": 6, "eval_every": 1, "patience": 1}
    assert run(Stage(**idle), **keys).step == 2
    assert run(Stage(4, **idle), Stage(**idle), **keys).step == 5
    assert run(Stage(**idle, end=lambda self, data: None), **keys).step == 6


def test_a_hook_may_not_freeze_or_thaw_weights(run):
    with pytest.raises(RuntimeError, match="changed `requires_grad`"):
        run(Stage(losses=watch([]), begin=lambda self, data: self.head.requires_grad_(False)))


def test_each_step_starts_in_training_mode_and_a_hook_keeps_its_own_mode(run):
    modes = []

    def update(self, batch, optimizer):
        modes.append(self.training)
        self.eval()
        return {}

    def end(self, data):
        self.head.eval()
        data.validation_loss()
        modes.append((self.encoder.training, self.head.training))

    run(Stage(update=update, end=end))
    assert modes == [True] * 4 + [(True, False)]
