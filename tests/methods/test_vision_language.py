import math
from copy import deepcopy
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from dabench.methods import Problem, find_method, list_methods
from dabench.methods.compatibility import refusal
from dabench.methods.prompts import prompt_objection, sentences
from dabench.methods.registry import settings_class

CLASSES, WIDTH = 5, 24


def embeddings(images, seed, present=CLASSES):
    """As CLIP's do, all lie in a narrow cone, and the images lie apart from the texts."""
    random = torch.Generator().manual_seed(seed)
    cone, gap, *centres = torch.randn(2 + CLASSES, WIDTH, generator=random)
    centres, noise = torch.stack(centres), torch.randn(images, WIDTH, generator=random)
    features = cone + 0.2 * (gap + 0.5 * centres[torch.arange(images) % present] + noise)
    return 3 * features, F.normalize(cone + 0.15 * centres)


def build(name, text, images=0, **keys):
    kind = find_method(name)
    keys = {"backbone": "clip_b32", "frozen": True, "text_head": True} | keys
    problem = Problem(CLASSES, 3, 224, 4, target_images=images, frozen_width=WIDTH, text=text)
    return kind(settings_class(kind)(**keys), problem).eval()


def unit(x):
    return x / np.linalg.norm(x, axis=-1, keepdims=True)


def softmax(x):
    e = np.exp(x - x.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


@pytest.mark.parametrize("name", list_methods())
def test_with_a_text_head_a_method_starts_as_zero_shot_or_is_refused(name):
    kind, (features, text) = find_method(name), embeddings(8, 0)
    keys = {"backbone": "clip_b32", "frozen": True, "text_head": True, "bottleneck": 8}
    if refusal(kind, settings_class(kind)(**keys), 2, 224, 4):
        assert name not in ("source_only", "entropy_min", "mcc", "shot", "dann", "zero_shot")
        return
    with torch.autocast("cpu", torch.bfloat16):
        logits = build(name, text, bottleneck=8).predict(features, "source").logits
    torch.testing.assert_close(logits, 100 * F.normalize(features) @ text.T)


def test_wise_ft_on_frozen_features_mixes_the_two_models_logits():
    features, text = embeddings(8, 1)
    method = build("wise_ft", text, trained_share=0.3)
    zero_shot = deepcopy(method)
    with torch.no_grad():
        method.head.classifier[-1].weight.normal_()
    trained = deepcopy(method)
    method.mix(None)
    mixed, start, end = (m.predict(features, "target").logits for m in (method, zero_shot, trained))
    torch.testing.assert_close(mixed, 0.7 * start + 0.3 * end)


def stata_by_the_paper(f, t, alpha, neighbours):
    count, y = len(f), softmax(100 * f @ t.T)
    W = np.zeros((count, count))
    for i in range(count):
        for j in [j for j in np.argsort(-f @ f[i]) if j != i][:neighbours]:
            W[i, j] = f[i] @ f[j]
    first = np.einsum("ik,ikd->d", y, (f[:, None] - t) ** 2) / count
    z, mu, v = y, t, np.tile(first, (len(t), 1))
    for _ in range(11):
        log_p = -0.5 * ((f[:, None] - mu) ** 2 / v + np.log(v)).sum(2)
        for _ in range(5):
            z = softmax(np.log(y) + log_p / 50 + (W + W.T) @ z / (2 * neighbours))
        n = np.bincount(z.argmax(1), minlength=len(t))[:, None]
        beta = n / (n + alpha)
        mu = unit(beta * unit(z.T @ f) + (1 - beta) * t)
        s = np.einsum("ik,ikd->kd", z, (f[:, None] - mu) ** 2) / z.sum(0)[:, None]
        v = beta * s + (1 - beta) * (first + (t - mu) ** 2)
    return z, y


@pytest.mark.parametrize(
    ("images", "present", "alpha", "neighbours"), [(60, 5, 1, 3), (40, 2, 4, 5), (2, 5, 1, 3)]
)
def test_stata_gives_the_papers_assignments_whatever_the_batch(images, present, alpha, neighbours):
    features, text = embeddings(images, images, present)
    method = build("stata", text, images, anchor=alpha, neighbours=neighbours)
    method.fit(SimpleNamespace(target=lambda: features.split(16)))
    found = torch.cat([method.predict(batch, "target").logits for batch in features.split(7)])
    f, t = unit(features.double().numpy()), text.double().numpy()
    expected, zero_shot = stata_by_the_paper(f, t, alpha, neighbours)
    np.testing.assert_allclose(found.softmax(1).detach(), expected, atol=2e-4)
    assert abs(expected - zero_shot).max() > 0.02


def tda_by_the_paper(f, t):
    positive, negative = ({k: [] for k in range(len(t))} for _ in range(2))
    for x in f:
        logits = 100 * t @ x
        p = softmax(logits)
        entropy, k = -(p * np.log(p)).sum(), p.argmax()
        positive[k] = sorted([*positive[k], (entropy, x)], key=lambda item: item[0])[:3]
        if 0.2 < entropy / math.log2(len(t)) < 0.5:
            negative[k] = sorted([*negative[k], (entropy, x, p)], key=lambda item: item[0])[:2]
        for k in range(len(t)):
            logits[k] += sum(2 * np.exp(-5 * (1 - x @ c)) for _, c in positive[k])
            logits -= sum(0.117 * np.exp(x @ c - 1) * (q > 0.03) for _, c, q in negative[k])
        yield logits
    assert any(negative.values())


def test_tda_scores_each_image_as_the_paper_does_and_keeps_its_last_caches():
    features, text = embeddings(60, 2)
    method = build("tda", text)
    found = torch.cat([p.logits for p in method.predict_online(iter(features.split(16)))])
    expected = [*tda_by_the_paper(unit(features.double().numpy()), text.double().numpy())]
    np.testing.assert_allclose(found, expected, atol=1e-3)
    torch.testing.assert_close(method.predict(features[-1:], "target").logits, found[-1:])


def test_a_prompt_fills_in_names_as_plain_text():
    found = sentences("a {name}. | {folder} or {name}", r"b_\1", "{folder}")
    assert found == ["a {folder}.", r"b_\1 or {folder}"]
    for prompt in "a photo", "a {}", "{name.__class__}", "{name} | ", "{name} {colour}":
        assert prompt_objection(prompt)
