"""Methods and batches in float64, with no loop or data folder around them."""

import torch
import torch.nn.functional as F

from dabench.methods import Batch, Labelled, Problem, find_method
from dabench.methods.registry import settings_class

STEPS, CLASSES, SIDE, EACH = 10, 3, 16, 6


def build(name, sources=1, pose=False, size=SIDE, **keys):
    """The default backbone has no dropout or batch norm, so a second pass repeats the first."""
    kind = find_method(name)
    settings = settings_class(kind)(**{"backbone": "dann_mnist"} | keys)
    torch.manual_seed(0)
    return kind(settings, Problem(CLASSES, 3, size, STEPS, sources, pose)).double().train()


def noise(*shape, seed=0):
    return torch.randn(shape, dtype=torch.float64, generator=torch.Generator().manual_seed(seed))


def labelled(count, seed, pose=False, size=SIDE):
    poses = F.normalize(noise(count, 4, seed=seed)) if pose else None
    images = noise(count, 3, size, size, seed=seed).sigmoid()
    return Labelled(images, torch.arange(count) % CLASSES, poses)


def batch_at(step, sources=1, target=True, few=False, pose=False, size=SIDE):
    return Batch(
        step,
        torch.tensor(step / STEPS, dtype=torch.float64),
        labelled(EACH * sources, 3 * step, pose, size),
        labelled(EACH, 3 * step + 1, size=size).images ** 2 if target else None,
        labelled(EACH, 3 * step + 2, pose, size) if few else None,
    )


def losses_at(method, batch):
    """With the hooks that the loop would run around this step. They are given no data."""
    spans = method.stage_timeline.spans
    for span in spans:
        if span.start == batch.step and span.stage.begin:
            span.stage.begin(method, None)
    losses = method.step_losses(batch)
    for span in spans:
        if span.stop == batch.step + 1 and span.stage.end:
            span.stage.end(method, None)
    return losses


def gradient(loss, module):
    """The gradient of all the module's trainable weights, as one vector."""
    weights = [weight for weight in module.parameters() if weight.requires_grad]
    found = torch.autograd.grad(loss, weights, retain_graph=True, materialize_grads=True)
    return torch.cat([part.flatten() for part in found])


def reached(loss, method):
    """The names of the method's parts that this loss trains."""
    return {
        name
        for name, part in method.named_children()
        if any(weight.requires_grad for weight in part.parameters()) and gradient(loss, part).any()
    }


def agree(found, expected, tolerance=1e-6):
    """Equal, relative to the expected values' size, which must not be zero."""
    found, expected = (torch.as_tensor(x, dtype=torch.float64).detach() for x in (found, expected))
    assert found.shape == expected.shape
    return bool((found - expected).abs().max() < tolerance * expected.abs().max())
