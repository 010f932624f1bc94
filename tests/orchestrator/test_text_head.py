import io
import shutil

import pytest
import torch
import torch.nn.functional as F

from dabench.datasets.user.add import add_suite
from dabench.errors import InputError
from dabench.methods.networks.backbones import TwoTowers
from dabench.orchestrator.grid.definition import load_grid
from dabench.orchestrator.model.export import to_pt2
from dabench.orchestrator.model.trained import load_trained
from dabench.orchestrator.trial.likeliest import stored_logits
from dabench.orchestrator.trial.loop import train
from dabench.orchestrator.workspace.workspace import Workspace
from support.finished import finish_grid
from support.tiny_folders import write_image
from support.tiny_towers import SIDE, clip_keys
from support.trials import plan_trial

TASK, CLASSES = "mine/a:b", ("back_pack", "mug", "type_b")


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("text")
    for index in range(60):
        path = f"{'ab'[index % 2]}/{CLASSES[index // 20]}/{index}.png"
        write_image(folder / "photos" / path, seed=path, size=(SIDE, SIDE))
    add_suite("mine", folder / "photos", folder / "data")
    return folder / "data"


def scored_images(training):
    scored = training.parts.scored
    return torch.from_numpy(scored.store.pixels(scored.rows)).permute(0, 3, 1, 2)


def stored_probabilities(training):
    return stored_logits(training.outputs()["probabilities"], training.parts.scored.rows).exp()


@pytest.mark.parametrize("frozen", [True, False])
@torch.no_grad()
def test_zero_shot_is_open_clips_classifier_over_all_the_prompts(data, frozen):
    import open_clip

    prompts = ["a {name}.", "{folder}, drawn"]
    training = train(plan_trial(data, "zero_shot", TASK, prompt=prompts, frozen=frozen), data)
    place = f"local-dir:{data}/_tiny_clip"
    model, transform = open_clip.create_model_from_pretrained(place)
    templates = [lambda c: f"a {c.replace('_', ' ')}.", lambda c: f"{c}, drawn"]
    head = open_clip.build_zero_shot_classifier(
        model.eval(), open_clip.get_tokenizer(place), CLASSES, templates, device="cpu"
    )
    images = transform.transforms[-1](scored_images(training) / 255)
    expected = (100 * F.normalize(model.encode_image(images)) @ head).softmax(1)
    torch.testing.assert_close(stored_probabilities(training), expected, atol=2e-3, rtol=0)


def test_a_prompt_names_only_the_trials_that_read_it(data):
    def trial(method, **keys):
        return plan_trial(data, method, TASK, **keys).id

    assert trial("source_only") == trial("source_only", prompt="a {name}")
    assert trial("zero_shot") != trial("zero_shot", prompt="a {name}")
    as_list, as_text = ["a {name}", "b {name}"], "a {name}|b {name}"
    assert trial("zero_shot", prompt=as_list) == trial("zero_shot", prompt=as_text)


@pytest.mark.parametrize(
    ("method", "keys", "reason"),
    [
        ("source_only", {"text_head": True}, "has no text tower"),
        ("zero_shot", {"prompt": "a photo"}, "each prompt needs"),
        ("zero_shot", {"prompt": []}, "each prompt needs"),
        ("zero_shot", {"text_head": False}, "`text_head` must be on"),
    ],
)
def test_the_plan_refuses_what_has_no_text(data, method, keys, reason):
    with pytest.raises(InputError, match=reason):
        plan_trial(data, method, TASK, **keys)


def test_predict_and_export_need_no_text_tower_and_agree_with_the_trial(
    data, tmp_path, monkeypatch
):
    keys = clip_keys(tmp_path) | {"steps": 4, "batch_size": 4, "frozen": True, "text_head": True}
    grid = load_grid(None, ["stata", "wise_ft", "mcc"], [TASK], 1, keys, baselines=False)
    plan = finish_grid(grid, workspace := Workspace(tmp_path / "runs"), data)
    trainings = [train(trial.spec, data) for trial in plan.trials]
    shutil.rmtree(tmp_path / "_tiny_clip")
    monkeypatch.delattr(TwoTowers, "text_encoder")
    for training in trainings:
        trained = load_trained(workspace, training.spec.id, "last")
        found = trained.classifier(images := scored_images(training))
        torch.testing.assert_close(found, stored_probabilities(training), atol=2e-3, rtol=0)
        if training.spec.method == "stata":
            exported = torch.export.load(io.BytesIO(to_pt2(trained)))
            torch.testing.assert_close(exported.module()(images), found)
            assert not any("token_embedding" in name for name in exported.state_dict)
