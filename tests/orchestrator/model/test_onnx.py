import json
import sys

import numpy as np
import onnxruntime
import pytest
import timm
import torch
from safetensors.torch import save_file

from dabench.errors import InputError
from dabench.orchestrator.model import onnx_export
from dabench.orchestrator.model.trained import load_trained
from support.backbone_trials import PLUGIN, Finished, checkpoint
from support.in_process import command


def exported(trial, folder, *flags):
    path = folder / "model.onnx"
    command("trial", "export", trial.spec.id, "-o", path, "--workspace", trial.workspace, *flags)
    session = onnxruntime.InferenceSession(path)
    [probabilities] = session.run(None, {"images": trial.images.numpy()})
    assert probabilities.argmax(1).tolist() == trial.predicted
    assert str(folder).encode() not in path.read_bytes()
    return session


@pytest.mark.slow
@pytest.mark.ci
def test_an_export_gives_the_stored_predictions_for_any_batch_and_size(quickstart_data, tmp_path):
    (plugin := tmp_path / "nets.py").write_text(PLUGIN)
    trial = Finished(tmp_path, quickstart_data, [plugin], backbone="tiny")
    session, classifier = (
        exported(trial, tmp_path, "--plugin", plugin),
        trial.load(plugin).classifier,
    )
    assert session.get_inputs()[0].shape == ["batch", 3, "height", "width"]
    metadata = session.get_modelmeta().custom_metadata_map
    assert json.loads(metadata["classes"]) == classifier.classes
    assert json.loads(metadata["trial"])["trial_id"] == trial.spec.id
    for shape in (1, 3, 90, 61), (2, 3, 9, 40):
        images = torch.randint(256, shape, dtype=torch.uint8, generator=torch.manual_seed(0))
        [found] = session.run(["probabilities"], {"images": images.numpy()})
        np.testing.assert_allclose(found, classifier(images), atol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("keys", [{"frozen": True}, {"centre_crop": 0.875}])
def test_a_vit_exports_with_its_crop_and_its_frozen_backbone(keys, quickstart_data, tmp_path):
    torch.manual_seed(0)
    save_file(timm.create_model("test_vit").state_dict(), path := tmp_path / "vit.safetensors")
    network = {"backbone": "timm:test_vit", "weights": str(path), "image_size": 32}
    exported(Finished(tmp_path, quickstart_data, **network, **keys), tmp_path)


@pytest.mark.slow
def test_a_transformers_model_exports_with_resized_positions(quickstart_data, tmp_path):
    checkpoint(tmp_path / "dino", "dinov2")
    keys = {"backbone": f"hf:{tmp_path / 'dino'}", "frozen": True, "steps": 100, "eval_every": 100}
    exported(Finished(tmp_path, quickstart_data, **keys), tmp_path)


@pytest.mark.slow
def test_a_file_that_predicts_otherwise_is_not_written(shop, monkeypatch):
    other = onnx_export.trace(load_trained(shop.workspace, shop.adda.id, "last"))
    monkeypatch.setattr(onnx_export, "trace", lambda _: other)
    trained = load_trained(shop.workspace, shop.source_only.id)
    for weight in trained.classifier.head.method.head.parameters():
        weight.neg_()
    with pytest.raises(InputError, match="probabilities differ by up to"):
        onnx_export.to_onnx(trained)


def test_without_the_libraries_the_error_says_what_to_install(shop, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    with pytest.raises(InputError, match="pip install onnx onnxscript onnxruntime"):
        onnx_export.to_onnx(load_trained(shop.workspace, shop.adda.id))
