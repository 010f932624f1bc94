import json
import shutil

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file, save_file

from dabench.datasets.loading.augment import resize
from dabench.errors import InputError
from dabench.methods.networks import backbones
from dabench.methods.networks.backbones import find_backbone
from dabench.methods.networks.encoder import Encoder
from dabench.orchestrator.trial.pretrained import read_pretrained
from dabench.orchestrator.workspace.data_folder import DataFolder
from dabench.orchestrator.workspace.pretrained import Pretrained
from support import tiny_towers
from support.tiny_towers import SIDE, open_clip_checkpoint, transformers_checkpoint

TEXTS = ["a photo of a back pack", "7", "a sentence that is too long for so short a context " * 3]
PICTURE = Image.fromarray(np.random.RandomState(0).randint(60, 200, (9, 9, 3), dtype=np.uint8))


def by_open_clip(folder, config):
    import open_clip

    open_clip_checkpoint(folder, config)
    model, transform = open_clip.create_model_from_pretrained(f"local-dir:{folder}")
    tokens = open_clip.get_tokenizer(f"local-dir:{folder}")(TEXTS)
    return model.eval().encode_image(transform(PICTURE)[None]), model.encode_text(tokens)


def by_transformers(folder, kind):
    from transformers import AutoImageProcessor, AutoModel, AutoTokenizer

    transformers_checkpoint(folder, kind)
    model = AutoModel.from_pretrained(folder)
    pixels = AutoImageProcessor.from_pretrained(folder)(PICTURE, return_tensors="pt")
    padded = {"padding": "max_length", "max_length": 24, "truncation": True}
    tokens = torch.tensor(AutoTokenizer.from_pretrained(folder)(TEXTS, **padded).input_ids)
    image, text = model.get_image_features(**pixels), model.get_text_features(tokens)
    return image.pooler_output, text.pooler_output


@pytest.mark.parametrize(
    ("reference", "kind"),
    [
        (by_open_clip, tiny_towers.CLIP),
        (by_open_clip, tiny_towers.SIGLIP),
        (by_transformers, "clip"),
        (by_transformers, "siglip"),
    ],
)
@torch.no_grad()
def test_a_worker_without_the_checkpoint_embeds_as_its_library_does(reference, kind, tmp_path):
    image, text = reference(folder := tmp_path / "model", kind)
    driver = find_backbone(f"clip:{folder}")
    stored = read_pretrained(
        tmp_path, Pretrained(driver.name, "default").fetch(DataFolder(tmp_path))
    )
    shutil.rmtree(folder)
    del backbones._hashed[driver.name]
    backbones.remember_defined(driver.name, driver.definition)

    backbone = find_backbone(driver.name)
    torch.testing.assert_close(backbone.text_encoder(stored)([t.title() for t in TEXTS]), text)
    pixels = torch.tensor(np.array(PICTURE)).permute(2, 0, 1)[None]
    encoder = Encoder(backbone.name, 3, SIDE, stored).eval()
    errors = {
        mode: (encoder(resize(pixels, SIDE, mode)) - image).norm() / image.norm()
        for mode in (backbone.interpolation, "bilinear")
    }
    assert errors["bicubic"] < min(0.01, errors["bilinear"] / 3)  # Pillow rounds to 8 bits
    assert backbone.stage_count() >= 2


def test_a_checkpoint_that_lacks_a_tensor_or_would_fetch_a_model_is_refused(tmp_path):
    open_clip_checkpoint(tmp_path)
    weights = load_file(file := tmp_path / "open_clip_model.safetensors")
    save_file({name: weights[name].clone() for name in weights if name != "text_projection"}, file)
    with pytest.raises(InputError, match="they have no text_projection"):
        Pretrained(find_backbone(f"clip:{tmp_path}").name, "default").fetch(DataFolder(tmp_path))
    with pytest.raises(InputError, match="Use the backbone clip_b32"):
        Pretrained("timm:test_vit", str(file)).fetch(DataFolder(tmp_path))

    config = tiny_towers.CLIP | {"text_cfg": {"hf_model_name": "some/model"}}
    for content, cause in (json.dumps({"model_cfg": config}), "another model"), ("{", "JSON"):
        (tmp_path / "open_clip_config.json").write_text(content)
        with pytest.raises(InputError, match=f"is no CLIP or SigLIP.*{cause}"):
            find_backbone(f"clip:{tmp_path}")
