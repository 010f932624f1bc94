"""Each domain is scored with the statistics that it trained with, and the trial knows whose."""

import io

import pytest
import torch

from dabench.orchestrator.trial.loop import ONE_THREAD, Training, train
from support.trials import plan_trial

NORM = {"backbone": "dann_mnist", "bottleneck": 8}
NO_TARGET_LOSS = {"entropy_weight": 0.0}


@pytest.fixture
def trained(quickstart_data):
    return lambda method, **keys: train(
        plan_trial(quickstart_data, method, **keys), quickstart_data
    )


def target_entropy(training):
    return training.history[-1].label_free["entropy"]


def source_scores(training):
    method = training.method.eval()
    images = next(training.feed.sources[0].images.in_order(8))
    with torch.no_grad(), method.source_norms.scoring("source"):
        logits = method.predict(images, "source").logits
    return training.predictions()["source_val"].tolist(), logits.tolist()


def test_with_separate_passes_each_domain_is_scored_with_its_own_statistics(trained):
    keys = NORM | {"steps": 60, "eval_every": 60, "batch_size": 256, "passes": "separate"}
    still = trained("entropy_min", lr=1e-12, **keys, **NO_TARGET_LOSS)
    encoder, target = still.method.encoder, still.feed.target.images
    with torch.no_grad():
        inputs = encoder.neck[0](encoder.dense(encoder.convolve(next(target.in_order(10**6)))))
    norm, [of_source] = encoder.neck[1], still.method.source_norms
    error, shift = (layer.running_mean - inputs.mean(0) for layer in (norm, of_source))
    assert error.norm() < shift.norm() / 10


@pytest.mark.parametrize("passes", ["separate", "held"])
def test_target_images_without_a_loss_leave_the_source_model_as_it_is(trained, passes):
    keys = NORM | {"steps": 12, "eval_every": 6, "batch_size": 16, "passes": passes}
    control, plain = (
        trained("entropy_min", **keys, **NO_TARGET_LOSS),
        trained("source_only", **keys),
    )
    assert source_scores(control) == source_scores(plain)
    assert (target_entropy(control) == pytest.approx(target_entropy(plain), rel=1e-6)) == (
        passes == "held"
    )


def test_adabn_scores_the_source_with_the_sources_statistics(trained):
    adabn, plain = (trained(name, **NORM, steps=12) for name in ("adabn", "source_only"))
    assert source_scores(adabn) == source_scores(plain)
    assert target_entropy(adabn) != pytest.approx(target_entropy(plain), rel=1e-6)


@pytest.mark.parametrize(
    ("method", "keys"), [("adabn", {}), ("tent", {}), ("adda", {"adapt_bn": True}), ("shot", {})]
)
def test_no_method_moves_the_statistics_that_freeze_bn_holds(trained, method, keys):
    training = trained(method, backbone="resnet8", bottleneck=8, freeze_bn=True, **keys)
    last = training.kept[training.step]
    means = {name: value for name, value in last.items() if name.endswith("running_mean")}
    assert {bool(mean.any()) for name, mean in means.items() if ".network." in name} == {False}
    assert training.target_moved_statistics()  # the bottleneck's


@pytest.mark.parametrize(
    ("method", "keys", "moved"),
    [
        ("source_only", NORM, False),
        ("source_only", NORM | {"setting": "semi", "target_labels": 8}, True),
        ("mcc", NORM, True),
        ("mcc", NORM | {"passes": "separate"}, True),
        ("mcc", NORM | {"passes": "held"}, False),
        ("mcc", NORM | {"passes": "held", "weight_average": "sma"}, False),
        ("mcc", {"backbone": "resnet8", "freeze_bn": True}, False),
        ("shot", NORM, True),
        ("shot", NORM | {"passes": "held"}, False),
        ("fixmatch", NORM | {"passes": "held"}, False),
        ("mcd", {}, True),  # in its heads
        ("mcd", {"head_depth": 0}, False),
        ("cdan", {}, False),  # only its discriminator has batch norm
        ("adda", NORM, False),
        ("adda", NORM | {"adapt_bn": True}, True),
        ("sa", NORM | {"dimensions": 2}, False),
        ("adabn", NORM | {"passes": "held"}, True),
        ("tent", NORM, True),
        ("t3a", NORM, False),
    ],
)
def test_a_trial_records_whether_target_images_moved_its_statistics(trained, method, keys, moved):
    assert trained(method, **keys).target_moved_statistics() is moved


@pytest.mark.parametrize("passes", ["separate", "held"])
@pytest.mark.parametrize("method", ["mcc", "shot"])
def test_a_resumed_trial_has_the_same_statistics_and_record(quickstart_data, method, passes):
    spec = plan_trial(quickstart_data, method, **NORM, passes=passes)
    whole, resumed = train(spec, quickstart_data), Training(spec, quickstart_data, ONE_THREAD)
    with ONE_THREAD.configured(False):
        while next(resumed.run(), None):
            torch.save(resumed.state_dict(), checkpoint := io.BytesIO())
            resumed = Training(spec, quickstart_data, ONE_THREAD)
            resumed.load_state_dict(torch.load(io.BytesIO(checkpoint.getvalue())))
    torch.testing.assert_close(resumed.weights(), whole.weights(), atol=0, rtol=0)
    assert source_scores(resumed) == source_scores(whole)
    assert resumed.target_moved_statistics() is (passes == "separate")


def test_a_stored_model_loads_without_the_sources_statistics(trained):
    training = trained("adabn", **NORM)
    model = type(training.method)(training.method.settings, training.method.problem)
    model.load_state_dict(training.weights() | {"adapted": torch.tensor(True)})
    assert torch.equal(*(m.encoder.neck[1].running_var for m in (model, training.method)))
