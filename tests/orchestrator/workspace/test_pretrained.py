import random
import re
import shutil
from argparse import Namespace
from collections import defaultdict, deque
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from safetensors.torch import load_file, save_file
from torch import nn

from dabench.errors import InputError
from dabench.methods.networks.backbones import find_backbone
from dabench.methods.networks.encoder import Encoder
from dabench.orchestrator.records.spec import weights_path
from dabench.orchestrator.trial.loop import train
from dabench.orchestrator.trial.pretrained import read_pretrained
from dabench.orchestrator.workspace.data_folder import DataFolder
from dabench.orchestrator.workspace.pretrained import Pretrained
from support.damage import DAMAGES, damaged
from support.trials import plan_trial

BACKBONE = "timm:test_resnet"  # the smallest kind of backbone that takes pretrained weights


def write_weights(path, seed):
    torch.manual_seed(seed)
    save_file(find_backbone(BACKBONE).build(3, 224).state_dict(), path)
    return Pretrained(BACKBONE, str(path))


@pytest.mark.parametrize("file", ["*/backbone.safetensors", "*.json"])
def test_damaged_weights_are_never_planned_with_and_are_fetched_again(file, tmp_path, capsys):
    weights, data = write_weights(tmp_path / "w.safetensors", 0), DataFolder(tmp_path / "data")
    fingerprint = weights.fetch(data)
    stored = data.local / weights_path(fingerprint)
    content, draws = stored.read_bytes(), random.Random(file)
    [path] = (data.local / "_weights").glob(file)
    for damage in DAMAGES:
        with damaged(path, damage, draws):
            if weights.fingerprint(data) is not None:
                assert (weights.fingerprint(data), stored.read_bytes()) == (fingerprint, content)
            elif damage != "missing":
                assert damage != "stray files" and "is damaged" in capsys.readouterr().err
            assert (weights.fetch(data), stored.read_bytes()) == (fingerprint, content)


def test_a_file_that_is_edited_between_runs_gets_another_fingerprint(tmp_path):
    path, data = tmp_path / "w.safetensors", DataFolder(tmp_path / "data")
    first = write_weights(path, 0).fetch(data)
    edited = write_weights(path, 1)
    assert edited.fingerprint(data) is None
    assert edited.fetch(data) != first
    assert write_weights(path, 0).fingerprint(data) == first


def test_a_file_that_is_cut_short_is_named(tmp_path):
    weights = write_weights(path := tmp_path / "w.safetensors", 0)
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(InputError, match=f"Could not get the {path}"):
        weights.fetch(DataFolder(tmp_path / "data"))


class Settings(dict):
    """As the configuration classes of training frameworks: a dict that knows its parent."""


class Marks:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def under(prefix, network, factor=1):
    return {prefix + name: factor * value for name, value in network.state_dict().items()}


def with_settings(network):
    settings = Settings(folder=Path("runs"), seen=defaultdict(list), sizes=deque([1]), tags={"a"})
    settings.parent = Settings(child=settings)
    return {"hyper_parameters": settings, "state_dict": under("model.backbone.", network)}


CHECKPOINTS = {
    "parallel.pth": (lambda n: {"state_dict": under("module.", n)}, "state_dict.module.*"),
    "compiled.pt": (lambda n: under("_orig_mod.module.", n), "tensors module.*"),
    "best.pth.tar": (
        lambda n: {
            "flags": Namespace(lr=0.1),
            "score": np.float64(0.5),
            "state_dict_ema": under("", n, 2),
            "state_dict": under("", n),
        },
        "Not taken: state_dict_ema.*",
    ),
    "epoch=3.ckpt": (with_settings, "state_dict.model.backbone.*"),
    "two_encoders": (lambda n: under("encoder_q.", n) | under("encoder_k.", n, 2), "encoder_k.*"),
    "own_average.bin": (lambda n: under("", n) | under("ema.", n, 2), "Not taken: ema.*"),
    "whole_module.pt": (lambda n: nn.Sequential(n, nn.Linear(3, 2)), "tensors 0.*"),
}


@pytest.mark.parametrize("name", CHECKPOINTS)
def test_a_training_scripts_checkpoint_gives_the_same_weights(name, tmp_path, capsys, monkeypatch):
    plain, data = write_weights(tmp_path / "w.safetensors", 0), DataFolder(tmp_path / "data")
    (network := find_backbone(BACKBONE).build(3, 224)).load_state_dict(load_file(plain.name))
    wrap, said = CHECKPOINTS[name]
    monkeypatch.chdir(tmp_path)  # a bare name could also be one on the hub
    torch.save(wrap(network), name)
    assert Pretrained(BACKBONE, name).fetch(data) == plain.fetch(data)
    assert said in capsys.readouterr().err


@pytest.mark.parametrize("zipped", [True, False])
def test_a_checkpoints_code_does_not_run(zipped, tmp_path):
    plain, data = write_weights(tmp_path / "w.safetensors", 0), DataFolder(tmp_path / "data")
    content = {"hook": Marks(mark := tmp_path / "ran"), "net": load_file(plain.name)}
    torch.save(content, path := tmp_path / "w.pth", _use_new_zipfile_serialization=zipped)
    assert Pretrained(BACKBONE, str(path)).fetch(data) == plain.fetch(data)
    assert not mark.exists()
    torch.load(path, weights_only=False)
    assert mark.exists()


@pytest.mark.filterwarnings("ignore:.*torch.jit")
@pytest.mark.parametrize(
    ("write", "message"),
    [
        (partial(torch.save, {"epoch": 1, "net": {"a": torch.ones(1)}}), "begin with: net.a."),
        (
            partial(torch.save, {"conv1.0.weight": torch.ones(16, 1, 3, 3)}),
            "their conv1.0.weight has the shape [16, 1, 3, 3], and it needs [16, 3, 3, 3]",
        ),
        (lambda path: torch.jit.script(nn.Linear(1, 1)).save(path), "it is TorchScript"),
        (lambda path: path.write_text("<html>Sign in</html>"), "Could not get the"),
        (lambda path: None, "There is no weights file"),
    ],
)
def test_a_checkpoint_that_cannot_be_used_is_refused_with_the_cause(write, message, tmp_path):
    write(path := tmp_path / "checkpoint")
    with pytest.raises(InputError, match=re.escape(message)):
        Pretrained(BACKBONE, str(path)).fetch(DataFolder(tmp_path / "data"))


def test_a_vit_that_was_tuned_at_another_size_keeps_its_positions_and_fits_any_size(tmp_path):
    tuned, data = timm.create_model("test_vit", img_size=48), DataFolder(tmp_path / "data")
    torch.save(tuned.state_dict(), path := tmp_path / "tuned.pth")
    stored = read_pretrained(data.local, Pretrained("timm:test_vit", str(path)).fetch(data))
    assert torch.equal(Encoder("timm:test_vit", 3, 48, stored).network.pos_embed, tuned.pos_embed)
    assert Encoder("timm:test_vit", 3, 160, stored).network.pos_embed.shape[1] == 1 + 10 * 10


def test_a_trial_refuses_a_copy_of_its_weights_that_was_damaged(tmp_path, quickstart_data):
    data, weights = shutil.copytree(quickstart_data, tmp_path / "data"), tmp_path / "w.safetensors"
    write_weights(weights, 0)
    keys = {"backbone": BACKBONE, "weights": str(weights), "image_size": 160}
    spec = plan_trial(data, "source_only", **keys)
    stored = data / weights_path(spec.loop.weights)
    stored.write_bytes(stored.read_bytes()[:-8] + b"12345678")
    with pytest.raises(InputError, match="is damaged"):
        train(spec, data)
