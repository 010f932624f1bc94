import numpy as np
import pytest
import torch
import torchvision.transforms.functional as TF
from PIL import Image
from sklearn.datasets import load_sample_images
from torchvision.transforms import RandomResizedCrop

from dabench.datasets.loading.augment import AUGMENTATIONS
from dabench.datasets.loading.colour import Jitter, recolour
from dabench.datasets.loading.crops import SMALL, crop, varied_boxes

ADJUST = (TF.adjust_brightness, TF.adjust_contrast, TF.adjust_saturation, TF.adjust_hue)


def seeded(seed=0):
    return torch.Generator().manual_seed(seed)


def noise(*shape):
    return torch.randint(256, shape, dtype=torch.uint8, generator=seeded())


@pytest.fixture(scope="module")
def photos():
    """scikit-learn's two photos, a hundred times each."""
    small = [Image.fromarray(photo).resize((48, 48)) for photo in load_sample_images().images]
    return torch.stack([TF.pil_to_tensor(photo) for photo in small] * 100)


@pytest.mark.parametrize("name", AUGMENTATIONS)
@pytest.mark.parametrize("channels", [1, 3, 4])
@pytest.mark.parametrize("side", [20, SMALL + 6])
def test_bytes_and_floats_give_the_same_unit_range_at_the_networks_size(name, channels, side):
    images = noise(3, channels, side, side + 4)
    result = AUGMENTATIONS[name](images, 16, seeded())
    assert (result.shape, result.dtype) == ((3, channels, 16, 16), torch.float32)
    assert 0 <= result.min() < result.max() <= 1
    errors = (result - AUGMENTATIONS[name](images / 255, 16, seeded())).abs()
    # Equalising and solarising turn a rounding error into a jump.
    assert (errors.median() if name == "strong" else errors.max()) < 3 / 255


@pytest.mark.parametrize("name", sorted(AUGMENTATIONS.keys() - {"none"}))
def test_each_image_of_a_batch_has_draws_of_its_own(name):
    copies = noise(1, 3, 64, 64).repeat(32, 1, 1, 1)
    result = AUGMENTATIONS[name](copies, 56, seeded())
    assert len({image.numpy().tobytes() for image in result}) >= 26  # crop_flip has 162 outcomes
    assert torch.equal(result, AUGMENTATIONS[name](copies, 56, seeded()))
    assert not torch.equal(result, AUGMENTATIONS[name](copies, 56, seeded(1)))


@pytest.mark.parametrize(
    ("name", "share"), [("crop_flip", 0.5), ("domainbed", 0.5), ("tllib", 0.5), ("shift", 0)]
)
def test_the_share_of_mirrored_images_is_as_stated(name, share):
    ramps = torch.linspace(0.2, 0.6, 16).expand(600, 3, 16, 16)
    result = AUGMENTATIONS[name](ramps, 16, seeded())
    mirrored = result[:, 0, 8, 0] > result[:, 0, 8, -1]
    assert mirrored.float().mean() == pytest.approx(share, abs=0.06)


def test_affine_zooms_by_up_to_one_and_a_half_either_way():
    squares = torch.zeros(500, 1, 48, 48)
    squares[:, :, 18:30, 18:30] = 1
    zooms = AUGMENTATIONS["affine"](squares, 48, seeded()).sum((1, 2, 3)).sqrt() / 12
    quantiles = zooms.quantile(torch.tensor([0, 0.5, 1]))
    assert quantiles.tolist() == pytest.approx([1 / 1.5, 1, 1.5], abs=0.04)


def test_clutter_fills_only_the_black_and_leaves_depth():
    images = torch.zeros(50, 4, 16, 16)
    images[..., 4:12, 4:12] = 0.5
    result = AUGMENTATIONS["clutter"](images, 16, seeded())
    assert torch.equal(result[:, 3], images[:, 3])
    assert result[:, :3, 4:12, 4:12].flatten(1).std(1).max() < 1e-6
    assert result[:, :3, :4].flatten(1).std(1).median() > 0.05


def test_the_strong_view_never_mirrors():
    images = torch.zeros(600, 4, 16, 16)
    images[:, 3] = torch.linspace(0.2, 0.9, 16)  # in the depth channel, which is not recoloured
    slopes = AUGMENTATIONS["strong"](images, 16, seeded())[:, 3, 8].diff()
    assert ((slopes > 0).sum(1) < (slopes < 0).sum(1)).float().mean() < 0.01


def test_one_image_in_ten_turns_grey_and_depth_keeps_its_values():
    images = torch.tensor([0.6, 0.3, 0.1, 0.7])[:, None, None].expand(1000, 4, 4, 4)
    result = AUGMENTATIONS["domainbed"](images, 4, seeded())
    assert (result[:, :3, 0, 0].std(dim=1) < 1e-4).float().mean() == pytest.approx(0.1, abs=0.03)
    assert torch.allclose(result[:, 3], torch.tensor(0.7))


@pytest.mark.parametrize("side", [40, SMALL + 26])
@pytest.mark.parametrize("size", [24, 100])
def test_a_crop_is_within_two_levels_of_pillows(side, size):
    images, mirrored = noise(4, 3, side, side), torch.tensor([False, True] * 2)
    boxes = varied_boxes(4, side, side, 0.5, seeded())
    crops = crop(images, boxes, mirrored, size)
    for image, box, flip, ours in zip(images, boxes.tolist(), mirrored, crops, strict=True):
        expected = TF.pil_to_tensor(TF.resized_crop(TF.to_pil_image(image), *box, [size, size]))
        assert (ours.float() - (expected.flip(2) if flip else expected)).abs().max() <= 2


@pytest.mark.parametrize(("least", "tolerance"), [(0.7, 0.6), (0.08, 1.5)])
def test_boxes_are_distributed_as_torchvisions(least, tolerance):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        image = torch.empty(3, 100, 100)
        theirs = [
            RandomResizedCrop.get_params(image, (least, 1), (3 / 4, 4 / 3)) for _ in range(2000)
        ]
    theirs, ours = (
        torch.tensor(theirs).float(),
        varied_boxes(2000, 100, 100, least, seeded()).float(),
    )
    assert (ours[:, :2] >= 0).all() and (ours[:, :2] + ours[:, 2:] <= 100).all()
    assert torch.allclose(ours.mean(0), theirs.mean(0), atol=tolerance)
    assert torch.allclose(ours.std(0), theirs.std(0), atol=tolerance)


def differences_from_pillow(images, jitter):
    """Each image's mean absolute difference, in levels of 255, when both have the same draws."""
    ours = recolour(images, jitter, white=255) * 255
    differences = []
    for i, image in enumerate(map(TF.to_pil_image, images)):
        for step in jitter.order[i].tolist():
            image = ADJUST[step](image, jitter.amounts[i, step].item())
        expected = TF.pil_to_tensor(TF.rgb_to_grayscale(image, 3) if jitter.grey[i] else image)
        differences.append((ours[i] - expected).abs().mean().item())
    return np.array(differences)


def test_colour_jitter_is_within_the_documented_bound_of_torchvisions(photos):
    differences = differences_from_pillow(photos, Jitter.draw(len(photos), 0.3, 0.1, seeded()))
    assert differences.mean() < 7
    assert differences.max() < 22


def test_without_hue_or_clipping_colour_jitter_differs_only_by_rounding(photos):
    jitter = Jitter.draw(len(photos), 0.3, 0.1, seeded())
    jitter.amounts[:, 3] = 0
    assert differences_from_pillow(photos // 4 + 64, jitter).max() < 3
