import json
import re
import shutil
import sys

import huggingface_hub
import pytest
import torch
from safetensors.torch import load_file, save_file

from dabench.errors import InputError
from dabench.methods.networks import backbones
from dabench.methods.networks.backbones import find_backbone
from dabench.methods.networks.backbones.preprocessing import preprocessing_of
from dabench.methods.networks.encoder import Encoder, stage_count
from dabench.orchestrator.trial.pretrained import read_pretrained
from dabench.orchestrator.workspace.data_folder import DataFolder
from dabench.orchestrator.workspace.pretrained import Pretrained
from support.backbone_trials import MEAN, STD, TINY, Finished, checkpoint
from support.file_server import Answer, serving
from support.trials import plan_trial


def pretrained_encoder(typed, size, data):
    name = find_backbone(typed).name
    weights = read_pretrained(data, Pretrained(name, "default").fetch(DataFolder(data)))
    return Encoder(name, 3, size, weights).eval()


def classifier_input(model, pixels):
    """The features that the checkpoint's own classifier reads."""
    seen = []
    model.classifier.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0].flatten(1)))
    model(pixels, **{"interpolate_pos_encoding": True} if model.config.model_type == "vit" else {})
    return seen[0]


@pytest.mark.parametrize("kind", TINY)
def test_a_checkpoint_gives_the_features_that_its_classifier_reads(kind, tmp_path):
    model = checkpoint(tmp_path / kind, kind)
    encoder, images = (
        pretrained_encoder(f"hf:{tmp_path / kind}", 16, tmp_path),
        torch.rand(2, 3, 16, 16),
    )
    pixels = (images - torch.tensor(MEAN).view(3, 1, 1)) / torch.tensor(STD).view(3, 1, 1)
    # DINOv2's classifier reads the mean of the patches too, after the class token.
    expected = classifier_input(model, pixels)[:, :16]
    torch.testing.assert_close(encoder(images), expected)
    flipped = encoder.tapped(images, lambda stage, maps: maps.flip(0) if stage == 1 else None)
    torch.testing.assert_close(flipped, expected.flip(0))
    assert stage_count(encoder.backbone.name) == 2
    assert sum(map(len, encoder.stages())) == len([*encoder.parameters()])


def test_of_clip_only_the_image_encoder_is_used(tmp_path):
    from transformers import CLIPConfig, CLIPModel

    checkpoint(tmp_path)  # for its preprocessor file
    text = TINY["vit"] | {"vocab_size": 8, "bos_token_id": 0, "eos_token_id": 1}
    model = CLIPModel(CLIPConfig(text_config=text, vision_config=TINY["vit"])).eval()
    model.save_pretrained(tmp_path)
    encoder, images = pretrained_encoder(f"hf:{tmp_path}", 32, tmp_path), torch.rand(2, 3, 32, 32)
    expected = model.vision_model((images - encoder.mean) / encoder.std).pooler_output
    torch.testing.assert_close(encoder(images), expected)


@pytest.mark.parametrize(
    ("kind", "switches"),
    [
        ("EfficientNet", {"image_mean": MEAN, "image_std": STD}),
        ("EfficientNet", {"rescale_offset": True, "rescale_factor": 1 / 127.5}),
        ("MobileViT", {}),
        ("ViT", {"do_rescale": False, "image_mean": [120, 110, 100], "image_std": [60, 50, 40]}),
        ("ViT", {"do_normalize": False}),
    ],
)
def test_a_network_gets_what_its_own_processor_would_give_it(kind, switches, tmp_path):
    import transformers

    model = checkpoint(tmp_path, "resnet")
    processor = getattr(transformers, f"{kind}ImageProcessor")(**switches)
    processor.save_pretrained(tmp_path)
    images = torch.randint(256, (2, 3, 16, 16), dtype=torch.uint8)
    pixels = processor(images, do_resize=False, do_center_crop=False, return_tensors="pt")
    found = pretrained_encoder(f"hf:{tmp_path}", 16, tmp_path)(images / 255)
    expected = classifier_input(model, pixels["pixel_values"])
    torch.testing.assert_close(found, expected, atol=1e-3, rtol=1e-3)


def test_a_processor_that_mixes_channels_is_refused():
    def to_grey(image, return_tensors):
        return {"pixel_values": torch.full((1, 3, 2, 2), image.convert("L").getpixel((0, 0)))}

    with pytest.raises(InputError, match="does more to a colour"):
        preprocessing_of(to_grey, "mine")


def test_a_processor_is_read_from_the_file_that_holds_its_tokenizers_settings_too(tmp_path):
    checkpoint(tmp_path)
    (tmp_path / "preprocessor_config.json").unlink()
    steps = {"image_processor_type": "CLIPImageProcessor", "image_mean": MEAN, "image_std": STD}
    (tmp_path / "processor_config.json").write_text(json.dumps({"image_processor": steps}))
    backbone = find_backbone(f"hf:{tmp_path}")
    assert (backbone.mean, backbone.std) == (tuple(MEAN), tuple(STD))  # to the last digit


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """A hub on loopback."""
    with serving() as server:
        url = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        constants = huggingface_hub.constants
        monkeypatch.setattr(constants, "ENDPOINT", url)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        template = url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        yield server


def test_a_gated_model_says_how_to_get_in(hub):
    gate = Answer(status=401, headers={"X-Error-Code": "GatedRepo"})
    hub.offer("lab/gated/resolve/main/config.json", gate)
    hub.offer("lab/gated/resolve/main/model.safetensors", gate)
    with pytest.raises(InputError, match=r"is gated\. Accept its terms.*hf auth login"):
        find_backbone("hf:lab/gated")
    with pytest.raises(InputError, match="is gated"):
        Pretrained("resnet18", "lab/gated")._load()


def test_a_model_loads_from_its_workspace_alone(quickstart_data, tmp_path, monkeypatch):
    checkpoint(folder := tmp_path / "mine")
    trial = Finished(tmp_path, quickstart_data, backbone=str(folder))
    assert str(tmp_path) not in json.dumps(trial.spec.to_dict())
    shutil.rmtree(folder)
    monkeypatch.setattr(backbones, "_hashed", {})
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", None)
    trial.assert_reloads()


def test_a_folders_id_follows_its_content_and_not_its_place(quickstart_data, tmp_path):
    def planned(place, seed):
        checkpoint(folder := tmp_path / place / "mine", seed=seed)
        return plan_trial(
            quickstart_data,
            "source_only",
            backbone=f"hf:{folder}",
            weights="default",
            image_size=16,
        )

    first, moved, retrained = planned("a", 0), planned("b", 0), planned("a", 1)
    assert first.id == moved.id
    assert first.loop.weights != retrained.loop.weights


def edit(folder, **keys):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | keys))


def drop_a_tensor(folder):
    weights = load_file(path := folder / "model.safetensors")
    del weights["vit.layernorm.weight"]
    save_file(weights, path, metadata={"format": "pt"})


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: edit(folder, model_type="mine"), "never runs code"),
        (lambda folder: edit(folder, model_type="detr"), "not a plain image encoder"),
        (lambda folder: edit(folder, patch_size=5), "multiple of 5, such as 15 or 20"),
        (lambda folder: (folder / "config.json").write_text("[]"), "needs a config.json"),
        (lambda folder: (folder / "preprocessor_config.json").unlink(), "needs an image processor"),
        (lambda folder: (folder / "model.safetensors").unlink(), "Could not get the default"),
        (drop_a_tensor, "they have no layernorm.weight"),
    ],
)
def test_a_faulty_checkpoint_is_refused_in_the_plan(damage, message, quickstart_data, tmp_path):
    checkpoint(tmp_path)
    damage(tmp_path)
    with pytest.raises(InputError, match=message):
        plan_trial(
            quickstart_data,
            "source_only",
            backbone=f"hf:{tmp_path}",
            weights="default",
            image_size=16,
        )


def test_code_that_comes_with_a_checkpoint_is_not_run(tmp_path):
    checkpoint(folder := tmp_path / "mine")
    (folder / "custom.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    edit(folder, auto_map={"AutoModel": "custom.Model"}, _attn_implementation_internal="custom")
    encoder = pretrained_encoder(f"hf:{folder}", 16, tmp_path)
    assert "custom" not in encoder.backbone.definition and not (tmp_path / "ran").exists()


def test_without_the_library_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(InputError, match="pip install transformers"):
        find_backbone("facebook/dinov2-small")


@pytest.mark.slow
def test_the_commit_that_tables_name_can_be_asked_for_again(tmp_path):
    try:
        latest = find_backbone("hf:facebook/dinov2-small")
    except InputError:
        pytest.skip("the Hugging Face hub cannot be reached")
    assert re.fullmatch("facebook/dinov2-small@[0-9a-f]{40}", latest.default_weights)
    pinned = find_backbone(f"hf:{latest.default_weights}")
    assert (pinned.definition, pinned.commit) == (latest.definition, latest.commit)
    assert Pretrained(pinned.name, "default").fetch(DataFolder(tmp_path))
    with pytest.raises(InputError, match="did not give"):
        find_backbone("hf:facebook/dinov2-small@no-such-revision")


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["facebook/dinov2-small", "google/vit-base-patch16-224", "microsoft/resnet-50"]
)
def test_a_hub_model_gives_the_features_that_its_own_processor_and_model_give(name, tmp_path):
    from transformers import AutoImageProcessor, AutoModel

    try:
        model, processor = AutoModel.from_pretrained(name), AutoImageProcessor.from_pretrained(name)
    except OSError as error:
        pytest.skip(f"the Hugging Face hub cannot be reached: {type(error).__name__}")
    images = torch.randint(256, (1, 3, 224, 224), dtype=torch.uint8)
    pixels = processor(images, do_resize=False, do_center_crop=False, return_tensors="pt")
    with torch.no_grad():
        output, found = model(**pixels), pretrained_encoder(name, 224, tmp_path)(images / 255)
    expected = (
        output.pooler_output.flatten(1) if "resnet" in name else output.last_hidden_state[:, 0]
    )
    torch.testing.assert_close(found, expected, atol=1e-3, rtol=1e-3)
