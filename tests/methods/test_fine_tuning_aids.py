import pytest
import torch

from dabench.datasets.loading.batches import View
from dabench.methods import Group, Optimizer, Problem, Settings, find_method
from dabench.methods.registry import settings_class
from support.trials import plan_trial


def test_the_learning_rate_rises_evenly_during_the_warm_up():
    kind = find_method("source_only")
    method = kind(settings_class(kind)(lr_warm_up=0.4), Problem(3, 1, 16, steps=10))
    assert [method.lr_factor(step) for step in range(6)] == [0.25, 0.5, 0.75, 1, 1, 1]


@pytest.mark.parametrize(("limit", "moved"), [(0, [3, 4]), (10, [3, 4]), (1, [0.6, 0.8])])
def test_one_norm_over_all_groups_limits_the_gradient(limit, moved):
    a, b = (torch.nn.Parameter(torch.zeros(())) for _ in range(2))
    settings = Settings(optimizer="sgd", max_gradient_norm=limit)
    Optimizer([Group([a], 1), Group([b], 1)], settings).minimise({"loss": 3 * a + 4 * b})
    assert [-a.item(), -b.item()] == pytest.approx(moved, rel=1e-5)


def test_a_network_that_trains_on_crops_is_scored_on_the_centre(quickstart_data):
    def share(**keys):
        return plan_trial(quickstart_data, "source_only", **keys).loop.centre_crop

    assert share(augment="domainbed") == share(augment="crop_flip", centre_crop=1) == 1
    view = View(224, 3, torch.device("cpu"), share(augment="crop_flip"))
    images = torch.rand(2, 3, 256, 256)
    assert torch.equal(view.plain(images), images[..., 16:240, 16:240])
