import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from timm.models import VisionTransformer
from torchvision.models import resnet18

import dabench
from dabench.datasets.user.add import add_suite
from dabench.errors import InputError
from dabench.methods.networks.backbones import quick_vit
from dabench.orchestrator.checks.invariants import check_method
from dabench.orchestrator.display.view import lay_out
from dabench.orchestrator.execution.features import compute_features, missing_shards
from dabench.orchestrator.grid.definition import Grid, load_grid
from dabench.orchestrator.grid.items import Variant
from dabench.orchestrator.grid.plan import plan_grid
from dabench.orchestrator.leaderboard.tables import Tables
from dabench.orchestrator.records.recipes import COMMON
from dabench.orchestrator.records.result import Result
from dabench.orchestrator.trial import frozen, vector_files
from dabench.orchestrator.trial.loop import ONE_THREAD, Training, train
from dabench.orchestrator.workspace.data_folder import DataFolder
from dabench.orchestrator.workspace.workspace import Workspace
from support.finished import finish_grid
from support.tiny_folders import write_image

TASK = "mine/a:b"


class Photos:
    def __init__(self, folder):
        self.root, self.data, self.file = (
            folder / "photos",
            folder / "data",
            folder / "r.safetensors",
        )
        for index in range(44):
            path = f"{'ab'[index % 2]}/{'xy'[index // 22]}/{index}.png"
            write_image(self.root / path, seed=path, size=(32, 32))
        add_suite("mine", self.root, self.data, print)
        torch.manual_seed(0)
        self.network = resnet18().eval()
        for layer in self.network.modules():
            if isinstance(layer, torch.nn.BatchNorm2d):
                layer.running_mean.normal_(0, 0.1)
        save_file(self.network.state_dict(), self.file)

    def grid(self, *methods, **keys):
        network = {"backbone": "resnet18", "weights": str(self.file), "image_size": 32}
        keys = network | {"frozen": True, "steps": 6, "batch_size": 4, "eval_every": 3} | keys
        variants = tuple(Variant(name, {}) for name in methods or ["source_only"])
        return Grid(methods=variants, datasets=(TASK,), seeds=(0,), set=keys)

    def plan(self, *methods, **keys):
        return plan_grid(self.grid(*methods, **keys), DataFolder(self.data), fetch=True)

    def spec(self, *methods, **keys):
        return self.plan(*methods, **keys).trials[0].spec


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    return Photos(tmp_path_factory.mktemp("frozen"))


def test_a_table_holds_the_networks_own_features_in_the_stores_order(photos):
    table = frozen.tables_of(photos.spec(), 3)[0]
    store = table.store(photos.data)
    images = torch.from_numpy(store.pixels(np.arange(len(store)))).permute(0, 3, 1, 2) / 255
    images = torch.nn.functional.interpolate(images, 32, mode="bilinear", antialias=True)
    mean, std = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]]).view(2, 3, 1, 1)
    with torch.no_grad():
        body = torch.nn.Sequential(*list(photos.network.children())[:-1])
        expected = body((images - mean) / std).flatten(1)
    torch.testing.assert_close(
        frozen.load_table(table, photos.data, "cpu"), expected, atol=1e-4, rtol=1e-4
    )


def test_training_on_stored_features_agrees_with_passing_the_images(photos):
    same = {"bottleneck": 16, "optimizer": "sgd", "lr": 0.01, "lr_schedule": "constant"}
    same |= {"weight_decay": 0, "discriminator_width": 8, "discriminator_depth": 1}
    same |= {"discriminator_dropout": 0, "augment": "none", "passes": "joint", "beta1": 0.9}
    by_hand = {"frozen": False, "frozen_stages": 4, "freeze_bn": True}
    stored, passed = (
        Training(photos.spec("dann", **same, **keys), photos.data, ONE_THREAD)
        for keys in ({}, by_hand)
    )
    start = stored.weights()
    passed.method.load_state_dict(start, strict=False)
    for training in stored, passed:
        list(training.run())
    assert not torch.equal(
        stored.weights()["encoder.neck.0.weight"], start["encoder.neck.0.weight"]
    )
    theirs = {name: passed.weights()[name] for name in start}
    torch.testing.assert_close(stored.weights(), theirs, atol=1e-4, rtol=1e-3)
    assert torch.equal(stored.predictions()["target"], passed.predictions()["target"])


def test_the_invariants_hold_on_stored_features():
    findings = check_method("adda", keys={"frozen": True, "discriminator_width": 8})
    assert [finding.status for finding in findings] == ["holds"] * 6


def test_only_what_decides_the_features_names_their_folder(photos):
    def folder(*methods, shape=(32, 32, 3), **keys):
        return frozen.Extractor.of(photos.spec(*methods, **keys), 3).folder(shape)

    assert folder() == folder("dann", lr=0.5, bottleneck=8, steps=9)
    others = {"image_size": 64}, {"centre_crop": 0.5}, {"precision": "bfloat16"}
    assert len({folder(), folder(shape=(16, 64, 3)), *(folder(**keys) for keys in others)}) == 5


def computed(plan, data):
    """How many images' features it had to compute."""
    said = []
    compute_features(plan, plan.trials, DataFolder(data), False, None, said.append)
    return int(said[0].split()[5]) if said else 0


def stored(plan, data):
    frozen.load_table.cache_clear()
    return [frozen.load_table(t, data, "cpu") for t in frozen.tables_of(plan.trials[0].spec, 3)]


def test_a_missing_damaged_or_misplaced_file_is_never_believed(photos, monkeypatch):
    monkeypatch.setattr(vector_files, "FILE_ROWS", 8)
    plan, other = photos.plan(image_size=33), photos.plan(image_size=34)
    paths, foreign = (
        [photos.data / shard.path for shard in missing_shards(p.trials, DataFolder(photos.data))]
        for p in (plan, other)
    )
    assert [computed(each, photos.data) for each in (plan, other)] == [44, 44]
    right, whole = stored(plan, photos.data), [path.read_bytes() for path in paths]
    paths[0].write_bytes(whole[3])  # another domain's
    paths[1].write_bytes(whole[1][:-9])
    paths[2].write_bytes(foreign[2].read_bytes())  # the same images at another size
    paths[4].write_bytes(whole[4][:-99] + bytes([whole[4][-99] ^ 1]) + whole[4][-98:])
    assert [computed(plan, photos.data) for _ in range(2)] == [8 + 8 + 6 + 8, 0]
    torch.testing.assert_close(stored(plan, photos.data), right, atol=0, rtol=0)


def test_a_changed_folder_computes_only_its_new_images_and_gets_the_same_bits(photos, tmp_path):
    computed(photos.plan(), photos.data)
    shutil.copytree(photos.root, root := tmp_path / "grown")
    next(root.glob("a/x/*")).unlink()
    for index in range(3):
        write_image(root / f"b/y/new{index}.png", seed=f"new{index}", size=(32, 32))
    plans = {}
    for data in photos.data, tmp_path / "empty":
        add_suite("grown", root, data)
        grid = replace(photos.grid(), datasets=("grown/a:b",))
        plans[data] = plan_grid(grid, DataFolder(data), fetch=True)
    assert [computed(plan, data) for data, plan in plans.items()] == [3, 46]
    torch.testing.assert_close(*(stored(p, data) for data, p in plans.items()), atol=0, rtol=0)


def test_a_nodes_copy_of_the_features_follows_the_data_folder(photos, tmp_path, monkeypatch):
    monkeypatch.setenv("DABENCH_CACHE", str(tmp_path))
    plan, node = photos.plan(image_size=35), DataFolder(photos.data, copy=True)
    for count in 0, 2:
        node.pull_trial(plan.trials[0].spec)
        assert len([*node.local.glob("_features/*/*")]) == count
        computed(plan, photos.data)


def test_predict_passes_only_new_images_through_the_backbone(photos, tmp_path):
    plan = finish_grid(photos.grid(), Workspace(tmp_path / "runs"), photos.data)
    model, passed = dabench.load_model(plan.trials[0].spec.id, workspace=tmp_path / "runs"), []
    model.sights[0].frozen.register_forward_pre_hook(
        lambda _, inputs: passed.append(len(inputs[0]))
    )
    write_image(tmp_path / "new.png", seed="unseen", size=(32, 32))
    images = [photos.root / "b/x", tmp_path / "new.png", photos.root / "b/y"]
    quick, slow = (dabench.predict(model, images, data_dir=at) for at in (photos.data, tmp_path))
    assert passed == [1, 23]
    assert quick.label.equals(slow.label) and quick.confidence.nunique() > 20
    np.testing.assert_allclose(quick.confidence, slow.confidence, atol=1e-4)


@pytest.mark.parametrize("keys", [{}, {"init_values": 1, "reg_tokens": 2, "qk_norm": True}])
@torch.no_grad()
def test_a_vit_gives_the_same_features_in_its_quick_form(keys):
    torch.manual_seed(0)
    network = VisionTransformer(16, 4, 3, 0, embed_dim=16, depth=2, num_heads=2, **keys).eval()
    for parameter in network.parameters():
        parameter.normal_(0, 0.3)
    images = torch.randn(3, 3, 16, 16)
    expected = network(images)
    assert quick_vit.fits(network)
    torch.testing.assert_close(quick_vit.quicken(network)(images), expected, atol=1e-5, rtol=0)
    assert not quick_vit.fits(VisionTransformer(16, 4, 3, 0, "avg", 16, 1, 2))


@pytest.mark.parametrize(
    ("method", "keys", "reason"),
    [
        ("dsn", {}, "needs the images themselves"),
        ("dac_sc", {}, "needs the images themselves"),
        ("dann", {"bottleneck": 0}, "whole backbone is frozen"),
        (
            "coral",
            {"bottleneck": 0, "frozen": False, "frozen_stages": 4},
            "whole backbone is frozen",
        ),
        ("adda", {"bottleneck": 0, "discriminator_input": "features"}, "nothing left to train"),
        ("source_only", {"augment": "crop_flip"}, "`augment` must be none"),
        ("source_only", {"weights": "none"}, "needs a pretrained backbone"),
    ],
)
def test_the_plan_refuses_what_cannot_work(photos, method, keys, reason):
    with pytest.raises(InputError, match=reason):
        photos.plan(method, **keys)


@pytest.mark.parametrize(
    "keys", [{}, {"frozen": False, "frozen_stages": 4, "bottleneck": 8, "augment": "crop_flip"}]
)
@pytest.mark.slow
@pytest.mark.ci
def test_frozen_weights_are_stored_once_and_the_model_still_takes_images(photos, tmp_path, keys):
    workspace = Workspace(tmp_path)
    plan = finish_grid(photos.grid("source_only", "adda", **keys), workspace, photos.data)
    [backbone] = (tmp_path / "backbones").iterdir()
    assert max(path.stat().st_size for path in tmp_path.glob("trials/*/weights-*")) < 4e6
    for spec in (trial.spec for trial in plan.trials):
        training = train(spec, photos.data)
        model = dabench.load_model(spec.id, workspace=str(tmp_path), selection="last")
        scored = training.parts.scored
        images = torch.from_numpy(scored.store.pixels(scored.rows)).permute(0, 3, 1, 2)
        seen = next(training.evaluator._target.images.in_order(len(scored)))
        expected = training.method.eval().predict(seen, "target").logits.softmax(1)
        torch.testing.assert_close(model(images), expected, atol=1e-4, rtol=1e-3)

    backbone.write_bytes(b"damaged")
    with pytest.raises(InputError, match=r"is damaged\. Copy _weights/"):
        dabench.load_model(spec.id, workspace=str(tmp_path))


@pytest.mark.slow
def test_ray_and_one_process_compute_the_same_features_and_weights(photos, user):
    flags = ["-m", "dann", "-d", TASK, "--seeds", "1", "--data-dir", photos.data]
    for key, value in photos.grid(image_size=40).set.items():
        flags += ["--set", f"{key}={value}"]
    assert "frozen features of 44 images" in user.run("grid", "run", *flags).stderr
    spec = photos.spec("dann", image_size=40)
    weights = next(user.workspace.glob(f"trials/{spec.id}/weights-6.*"))
    shutil.rmtree(photos.data / frozen.Extractor.of(spec, 3).folder((32, 32, 3)))
    torch.testing.assert_close(
        load_file(weights), train(spec, photos.data).weights(), atol=0, rtol=0
    )


def test_tables_say_that_the_backbone_is_frozen(photos):
    tables = Tables((plan := photos.plan()).record, dict.fromkeys(plan.record.trials, Result()))
    assert "with frozen resnet18" in lay_out(tables)[0].title
    assert tables.under().frozen.all()


def test_a_gain_names_a_key_in_which_only_a_later_seed_differs(photos):
    mcc = {"mcc": {"datasets": [{TASK: {"seeds": {1: {"lr": 0.5}}}}]}}
    grid = load_grid(None, ["source_only", mcc], [TASK], seeds=2, assignments=photos.grid().set)
    record = plan_grid(grid, DataFolder(photos.data)).record
    baseline, ours = Tables(record, dict.fromkeys(record.trials, Result())).standings()
    assert ours.unlike(baseline, COMMON) == ["lr 0.5 against 0.001"]
