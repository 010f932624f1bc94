"""What the text tower makes of a trial's classes. Each sentence passes through it once."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from dabench.datasets.store.integrity import image_digest
from dabench.methods.networks.backbones import TwoTowers, find_backbone
from dabench.methods.prompts import sentences
from dabench.orchestrator.records.spec import TrialSpec
from dabench.orchestrator.trial.hardware import Hardware
from dabench.orchestrator.trial.pretrained import read_pretrained
from dabench.orchestrator.trial.vector_files import folder_for, look_up_or_compute

VERSION = 1  # raise it when a change here moves the embeddings


def class_embeddings(spec: TrialSpec, classes: Sequence[str], data_dir: Path) -> Tensor:
    """Per class, the mean direction of its prompts' embeddings."""
    backbone, weights = find_backbone(spec.hparams.backbone), spec.loop.weights
    assert isinstance(backbone, TwoTowers)
    named = zip(classes, spec.names_of(classes), strict=True)
    texts = [text for names in named for text in sentences(spec.hparams.prompt, *names)]
    encoder = cache(lambda: backbone.text_encoder(read_pretrained(data_dir, weights)))

    @torch.no_grad()
    def embed(rows: list[int]) -> np.ndarray:
        # One at a time, on one thread: the last bits must not depend on which trial came first.
        with Hardware().configured(deterministic=True), torch.random.fork_rng(devices=[]):
            return torch.cat([encoder()([texts[row]]) for row in rows]).numpy()

    folder = folder_for({"text": backbone.name, "weights": weights, "version": VERSION})
    digests = [image_digest(text.encode(errors="replace")) for text in texts]
    found = torch.from_numpy(look_up_or_compute(data_dir, folder, digests, embed))
    return F.normalize(F.normalize(found).unflatten(0, (len(classes), -1)).mean(1))
