import io
import shutil

import pytest
import torch
import torch.nn.functional as F

import dabench
from dabench.datasets.user.add import add_suite
from dabench.errors import InputError
from dabench.methods.networks.backbones import TwoTowers
from dabench.orchestrator.grid.definition import load_grid
from dabench.orchestrator.leaderboard.tables import Tables
from dabench.orchestrator.model.export import to_pt2
from dabench.orchestrator.model.trained import load_trained
from dabench.orchestrator.report.page import render
from dabench.orchestrator.trial.likeliest import stored_logits
from dabench.orchestrator.trial.loop import train
from dabench.orchestrator.trial.parts import split
from dabench.orchestrator.verdict.recommendation import recommend
from dabench.orchestrator.workspace.workspace import Workspace
from support.finished import finish_grid
from support.in_process import command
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


def adapt(data, task, runs):
    keys = clip_keys(data) | {"source_only.steps": 20, "mcc.steps": 4, "eval_every": 20}
    finish_grid(load_grid("adapt", datasets=[task], assignments=keys), Workspace(runs), data)
    return Tables.load(Workspace(runs))


def test_class_names_and_a_flat_folder_give_labels_and_a_verdict(data, tmp_path):
    photos = shutil.copytree(data.parent / "photos/b/mug", tmp_path / "New photos")
    shutil.copytree(data.parent / "photos/b/type_b", photos, dirs_exist_ok=True)
    (listed := tmp_path / "classes.txt").write_text("mug\r\n\r\n b7 : blue  cup\r\n", "utf-16")
    added = command("data", "add", "flat", photos, "--classes", listed, "--data-dir", data)
    assert added.stderr.endswith("adapt -d flat/:new_photos\n")
    tables = adapt(data, "flat", tmp_path / "runs")
    assert [entry.method for entry in tables.grid.entries] == ["zero_shot", "stata"]
    [verdict] = recommend(tables)
    trained = load_trained(tables.workspace, verdict.trial_id)
    assert trained.spec.class_names == {"mug": "mug", "b7": "blue cup"}
    labels = dabench.predict(trained.classifier, photos).label
    assert len(labels) == 20 and set(labels) <= {"mug", "b7"}
    assert 'id="verdict"' in render(tables)
    with pytest.raises(InputError, match="needs a source with labels"):
        plan_trial(data, "mcc", "flat")


@pytest.mark.parametrize(
    ("text", "message"),
    [("mug\nmug: cup", "line 2: mug is listed twice"), ("mug, a cup", "no image is labelled as")],
)
def test_a_bad_class_list_is_refused(data, tmp_path, text, message):
    (listed := tmp_path / "classes.txt").write_text(text)
    with pytest.raises(InputError, match=message):
        add_suite("other", data.parent / "photos", tmp_path, class_list=listed)


@pytest.mark.parametrize("method", ["source_only", "adda"])
@torch.no_grad()
def test_lora_stores_only_its_updates_and_the_model_has_them_merged(data, tmp_path, method):
    keys = clip_keys(data) | {"lora_rank": 2, "steps": 6, "lr": 0.05, "batch_size": 8}
    grid = load_grid(None, [method], [TASK], assignments=keys, selection="last", baselines=False)
    with torch.enable_grad():
        [trial] = finish_grid(grid, workspace := Workspace(tmp_path), data).trials
    tables = Tables.load(workspace)
    stored = tables.predictions.tensors(trial.spec.id, "weights-6")
    in_backbone = [name for name in stored if ".network." in name]
    assert in_backbone and all(".lora_" in name for name in in_backbone)
    assert all(stored[name].any() for name in in_backbone if "lora_B" in name)

    trained = load_trained(workspace, trial.spec.id)
    exported = torch.export.load(io.BytesIO(to_pt2(trained)))
    assert not [name for name in exported.state_dict if "lora" in name]
    scored = split(trial.spec, data).scored
    images = torch.from_numpy(scored.store.pixels(scored.rows)).permute(0, 3, 1, 2)
    expected = tables.predictions.probabilities(trial.entry, scored.rows)
    assert exported.module()(images).numpy() == pytest.approx(expected, abs=2e-3)


@pytest.mark.parametrize(
    ("keys", "message"), [({"backbone": "lenet"}, "transformer"), ({"frozen": True}, "`frozen`")]
)
def test_lora_is_refused_where_it_would_train_nothing(data, keys, message):
    with pytest.raises(InputError, match=message):
        plan_trial(data, "source_only", TASK, **clip_keys(data) | {"lora_rank": 2} | keys)
