"""A change of numbers must move the trial's id, and nothing else may.

`golden.json` holds each case's id and the numbers of its first steps. docs/maintaining.md says
which version to raise when this fails. Then record the new ids, and new cases, with:

    DABENCH_RECORD=1 pytest tests/orchestrator/trial/test_golden.py
"""

import json
import os
from functools import partial
from pathlib import Path
from typing import get_args

import numpy as np
import pytest
import torch

from dabench.datasets.loading.augment import AUGMENTATIONS
from dabench.datasets.suite import Domain, Example, Protocol, Recipe, Suite
from dabench.methods import list_methods
from dabench.methods.networks.backbones import BACKBONES
from dabench.methods.schedules import Schedule
from dabench.orchestrator.trial.loop import train
from support.trials import plan_trial

GOLDEN = Path(__file__).with_name("golden.json")
# Other CPUs round in another order, and Adam magnifies that from step to step.
TOLERANCE_BY_STEP = {"1": 5e-5, "2": 2e-4, "3": 1e-3, "4": 3e-3}
# With fewer features than images, the covariances' eigenvectors are the same on every CPU.
FEW_FEATURES = {"bottleneck": 4, "bottleneck_norm": False, "source_stage": 0.5}
METHOD_KEYS = {
    "cogan": {"generator_width": 4},
    "coral_linear": FEW_FEATURES,
    "osbp": {"protocol": "open"},
    "sa": FEW_FEATURES | {"dimensions": 2},
}
SMALL = [name for name, backbone in BACKBONES.items() if backbone.small]
CASES = {
    **{f"method {name}": (name, METHOD_KEYS.get(name, {})) for name in list_methods()},
    **{f"backbone {n}": ("source_only", {"backbone": n, "image_size": 32}) for n in SMALL},
    **{f"augmentation {name}": ("source_only", {"augment": name}) for name in AUGMENTATIONS},
    **{f"schedule {name}": ("source_only", {"lr_schedule": name}) for name in get_args(Schedule)},
    **{
        f"optimizer {n}": ("source_only", {"optimizer": n, "lr": 0.05}) for n in ("sgd", "nesterov")
    },
    "optimizer adamw": ("source_only", {"optimizer": "adamw", "weight_decay": 20.0}),
    "bottleneck": ("source_only", {"bottleneck": 8, "dropout": 0.1}),
    **{f"passes {n}": ("mcc", {"bottleneck": 8, "passes": n}) for n in ("separate", "held")},
    "setting dg": ("dann", {"setting": "dg"}),
    "setting semi": ("dann", {"setting": "semi", "target_labels": 8}),
    "dsn with mmd": ("dsn", {"similarity": "mmd"}),
    "pose": ("source_only", {"task": "posed/rest:c"}),
}


def blocks(_, seed, posed):
    """Coloured squares, so that a crop or a shift changes what the network sees."""
    random = np.random.RandomState(seed)
    for index in range(30):
        pixels = random.randint(256, size=(4, 4, 3), dtype=np.uint8).repeat(4, 0).repeat(4, 1)
        pose = tuple(np.roll([0.6, 0.8, 0.0, 0.0], index)) if posed else None
        yield Example(pixels, index % 3, "train" if index < 24 else "test", pose=pose)


def suite(name, posed):
    domains = tuple(Domain(d, partial(blocks, seed=i, posed=posed)) for i, d in enumerate("abc"))
    metrics = ("accuracy", "angle_error") if posed else ("accuracy",)
    recipe = Recipe("lenet", 16, steps=4, batch_size=4, lr=1e-3)
    protocols = {"default": Protocol(), "open": Protocol().as_open_set(known="xy")}
    return Suite(name, "", tuple("xyz"), domains, ("rest:c",), recipe, {}, protocols, metrics)


@pytest.fixture(scope="module")
def plan(tmp_path_factory):
    suites = {"plain": suite("plain", posed=False), "posed": suite("posed", posed=True)}
    folder = tmp_path_factory.mktemp("golden")

    def planned(case):
        method, keys = CASES[case]
        return plan_trial(folder, method, **{"task": "plain/rest:c", "eval_every": 1} | keys)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("dabench.datasets.registry.built_in_suites", lambda: suites)
        yield planned, folder


def numbers_of(training):
    """Each step's losses, and one number from its predictions."""
    return {
        f"{e.step} {name}": float(f"{value:.6g}")
        for e in training.history
        for name, value in {**e.losses, "entropy": e.label_free.get("entropy", 0)}.items()
    }


@pytest.mark.skipif(not torch.backends.mkl.is_available(), reason="dropout draws differ off x86")
@pytest.mark.parametrize("case", CASES)
def test_numbers_and_id_move_together(case, plan):
    planned, folder = plan
    spec, golden = planned(case), json.loads(GOLDEN.read_text())
    numbers, recorded = numbers_of(train(spec, folder)), golden.get(case, {})
    if spec.id == recorded.get("id"):
        expected = {
            name: pytest.approx(value, rel=TOLERANCE_BY_STEP[name[0]], abs=1e-7)
            for name, value in recorded["numbers"].items()
        }
        assert numbers == expected, (
            "The numbers moved and the id did not, so users would get stale results. "
            "Raise the version of what you changed."
        )
    elif os.environ.get("DABENCH_RECORD"):
        golden[case] = {"id": spec.id, "numbers": numbers}
        lines = [f"{json.dumps(name)}: {json.dumps(golden[name])}" for name in sorted(golden)]
        GOLDEN.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    else:
        pytest.fail(
            "This case is new, or its id moved, which retrains users' trials. If that is meant, "
            "record it. A new key that changes nothing needs `before=`."
        )
