import numpy as np
import pytest
import torch
from safetensors.torch import save

from dabench.orchestrator.trial.likeliest import MOST_BYTES, Likeliest, stored_logits


def stored(logits):
    batches = [Likeliest.of(batch, len(logits)) for batch in logits.split(4096)]
    return Likeliest.joined(batches).to_file(3 * np.arange(len(logits)))


@pytest.mark.parametrize("scale", [0.1, 3, 1e5])
def test_a_small_target_keeps_every_probability(scale):
    logits = scale * torch.randn(50, 7, generator=torch.Generator().manual_seed(0))
    read = stored_logits(stored(logits), np.array([3, 30, 147]))
    torch.testing.assert_close(read.softmax(1), logits[[1, 10, 49]].softmax(1), atol=1e-3, rtol=0)


def test_a_large_target_keeps_its_likeliest_classes_within_the_size():
    logits = 3 * torch.randn(20_000, 100, generator=torch.Generator().manual_seed(0))
    file = stored(logits)
    assert len(save(file)) < MOST_BYTES + 4 * len(logits) + 1000
    read, true = stored_logits(file, file["rows"].numpy()).exp(), logits.softmax(1)
    values, classes = true.topk(30)
    torch.testing.assert_close(read.gather(1, classes), values, atol=1e-3, rtol=0)
    torch.testing.assert_close(read.sum(1), true.sum(1), atol=2e-3, rtol=0)
