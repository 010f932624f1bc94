"""Subspace Alignment and linear CORAL, against scikit-learn and SciPy on the same features."""

import numpy as np
import pytest
import torch
from scipy.linalg import sqrtm
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from support.bare_methods import STEPS, agree, batch_at, build, losses_at, reached

WIDTH, FIRST = 6, 3


def subspace_alignment(s, t):
    p_s, p_t = (PCA(4).fit(x).components_.T for x in (s, t))
    return s @ p_s @ p_s.T @ p_t, t @ p_t


def coral(s, t):
    c_s, c_t = (np.cov(x.T, bias=True) + np.eye(WIDTH) for x in (s, t))
    return s @ np.linalg.inv(sqrtm(c_s)) @ sqrtm(c_t), t


@pytest.mark.parametrize(
    ("name", "keys", "align"),
    [("sa", {"dimensions": 4}, subspace_alignment), ("coral_linear", {}, coral)],
)
def test_predictions_are_a_linear_discriminants_on_the_aligned_features(name, keys, align):
    narrow = {"bottleneck": WIDTH, "bottleneck_norm": False}
    method = build(name, source_stage=FIRST / STEPS, shrinkage=1e-10, **narrow, **keys)
    method.encoder.neck[0].weight.data *= 300  # or CORAL's identity would drown the covariances
    batches = [batch_at(step) for step in range(FIRST, STEPS)]
    for batch in batches:
        losses_at(method, batch)

    images = {
        "source": torch.cat([batch.source.images for batch in batches]),
        "target": torch.cat([batch.target for batch in batches]),
    }
    features = (method.encoder(x).detach().numpy() for x in images.values())
    aligned = align(*(x - x.mean(0) for x in features))
    labels = torch.cat([batch.source.labels for batch in batches]).numpy()
    classifier = LinearDiscriminantAnalysis(solver="lsqr").fit(aligned[0], labels)
    for (domain, x), rows in zip(images.items(), aligned, strict=True):
        assert agree(method.predict(x, domain).logits.softmax(1), classifier.predict_proba(rows))


def test_the_encoder_stops_after_the_source_stage_and_only_the_last_step_competes():
    method = build("sa", source_stage=FIRST / STEPS)
    trained = [reached(method.step_losses(batch_at(step))["class"], method) for step in (2, 3)]
    assert trained == [{"encoder", "head"}, {"head"}]
    assert method.warm_up_steps == STEPS - 1
