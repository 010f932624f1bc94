import numpy as np
import pytest
import torch
import torch.nn.functional as F

from dabench.methods.adaptation.dsn import difference_loss, scale_invariant_mse
from dabench.methods.losses import mmd
from dabench.orchestrator.trial.loop import train
from support.bare_methods import EACH, agree, batch_at, build, gradient, noise, reached
from support.trials import plan_trial

BATCH = batch_at(5)
IMAGES = BATCH.source.images, BATCH.target


def dsn(**keys):
    return build("dsn", private_width=2, decoder_width=2, **keys)


def codes(method):
    """Each domain's shared code and private code."""
    private = method.source_private, method.target_private
    return [(method.encoder(x), own(2 * x - 1)) for x, own in zip(IMAGES, private, strict=True)]


def unit_rows(code):
    centred = code.detach().numpy() - code.detach().numpy().mean(0)
    return centred / np.linalg.norm(centred, axis=1, keepdims=True)


def test_scale_invariant_error_of_a_worked_example_ignores_brightness():
    images = torch.tensor([[1.0, 2.0, 3.0, 6.0], [5.0, 5.0, 5.0, 5.0]])
    # 50/4 − 144/16 for the first image, and nothing for the second
    assert scale_invariant_mse(torch.zeros(2, 4), images) == 3.5 / 2
    assert scale_invariant_mse(torch.full((2, 4), 7.0), images) == 3.5 / 2


def test_difference_of_a_worked_example():
    shared = torch.tensor([[1.0, 2.0], [0.0, 1.0], [1.0, 0.0]])
    private = torch.tensor([[1.0, 0.0], [3.0, 1.0], [0.0, 2.0]])
    assert difference_loss(shared, private) == 1 + 4 + 25 + 1  # H_cᵀH_p = [[1, 2], [5, 1]]


@pytest.mark.parametrize("decoder", ["small", "large"])
@pytest.mark.parametrize("kind", ["scale_invariant", "mse"])
def test_reconstruction_decodes_the_sum_of_both_codes(kind, decoder):
    method = dsn(reconstruction=kind, decoder=decoder, alpha=0.3)
    rebuilt = method.decoder(torch.cat([shared + private for shared, private in codes(method)]))
    errors = (2 * torch.cat(IMAGES) - 1 - rebuilt).detach().numpy().reshape(2 * EACH, -1)
    each = errors.var(1) if kind == "scale_invariant" else (errors**2).mean(1)
    loss = method.step_losses(BATCH)["reconstruction"]
    assert agree(loss, 0.3 * each.sum() / EACH)
    assert reached(loss, method) == {"encoder", "source_private", "target_private", "decoder"}


def test_the_literal_difference_is_the_papers():
    method = dsn(difference="literal", beta=0.07)
    expected = sum(torch.linalg.norm(c.T @ p) ** 2 for c, p in codes(method))
    assert agree(method.step_losses(BATCH)["difference"], 0.07 * expected)


def test_the_normalised_difference_is_the_authors_codes():
    method = dsn(difference="normalised", beta=0.07)
    expected = sum(((unit_rows(c).T @ unit_rows(p)) ** 2).mean() for c, p in codes(method))
    loss = method.step_losses(BATCH)["difference"]
    assert agree(loss, 0.07 * expected)
    assert reached(loss, method) == {"encoder", "source_private", "target_private"}


@pytest.mark.parametrize("reads", ["features", "convolutions"])
def test_adversarial_similarity_is_reversed_at_full_strength_and_weighted_by_gamma(reads):
    method = dsn(similarity="dann", gamma=0.3, discriminator_input=reads)
    encode = method.encoder if reads == "features" else method.encoder.convolve
    logits = method.discriminator(encode(torch.cat(IMAGES)))[:, 0]
    plain = F.binary_cross_entropy_with_logits(logits, (torch.arange(2 * EACH) >= EACH).double())
    loss = method.step_losses(BATCH)["similarity"]
    assert agree(loss, 0.3 * plain)
    for part, sign in (method.encoder, -1), (method.discriminator, 1):
        assert agree(gradient(loss, part), sign * 0.3 * gradient(plain, part))


def test_the_discriminators_input_changes_no_other_loss():
    on_code = dsn().step_losses(BATCH)
    on_maps = dsn(discriminator_input="convolutions").step_losses(BATCH)
    for name in "class", "reconstruction", "difference":
        assert agree(on_maps[name], on_code[name])


@pytest.mark.parametrize("kind", ["mmd", "correg"])
def test_the_other_similarities_compare_the_shared_codes(kind):
    method = dsn(similarity=kind, gamma=0.3, discriminator_input="convolutions")
    source, target = map(method.encoder, IMAGES)
    s, t = unit_rows(source), unit_rows(target)
    expected = mmd(source, target) if kind == "mmd" else ((s.T @ s - t.T @ t) ** 2).mean()
    loss = method.step_losses(BATCH)["similarity"]
    assert agree(loss, 0.3 * expected)
    assert reached(loss, method) == {"encoder"}


def test_the_warm_up_has_the_task_loss_alone():
    method = dsn(warm_up=0.3)
    assert method.step_losses(batch_at(2)).keys() == {"class"}
    assert method.step_losses(batch_at(3)).keys() > {"class", "reconstruction", "difference"}


def test_large_images_are_rebuilt_at_64_pixels():
    images = noise(2, 3, 80, 80).sigmoid()
    rows = dsn(size=80, backbone="resnet8").eval().pictures(images, images)
    assert {row.shape for row in rows.values()} == {(2, 3, 64, 64)}


def test_each_row_of_the_picture_decodes_the_code_that_its_caption_names():
    method = dsn(reconstruction="mse").eval()
    rows = method.pictures(*IMAGES)
    for domain, x, (c, p) in zip(("source", "target"), IMAGES, codes(method), strict=True):
        assert agree(rows[f"{domain}: input"], x)
        decoded = {"full": c + p, "shared only": c, "private only": p}
        for caption, code in decoded.items():
            assert agree(rows[f"{domain}: {caption}"], (method.decoder(code) + 1) / 2)
        assert not agree(rows[f"{domain}: shared only"], rows[f"{domain}: private only"])


def test_a_trial_saves_the_picture(quickstart_data):
    pictures = train(plan_trial(quickstart_data, "dsn"), quickstart_data).outputs()["pictures"]
    assert [caption.split(": ")[1] for caption in sorted(pictures)] == 2 * [
        *("input", "full", "shared only", "private only")
    ]
    assert {(row.dtype, row.shape[2:]) for row in pictures.values()} == {(torch.uint8, (16, 16))}
