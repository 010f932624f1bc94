import math

import pytest
import torch
from torchvision.transforms import InterpolationMode
from torchvision.transforms.v2 import functional as TF

from dabench.datasets.loading.distortions import DISTORTIONS, distort


def affine(image, angle=0.0, translate=(0, 0), shear=(0, 0)):
    shear = [math.degrees(math.atan(slope)) for slope in shear]
    return TF.affine(image, angle, list(translate), 1.0, shear, InterpolationMode.BILINEAR)


TORCHVISIONS = {
    "identity": lambda image, amount: image,
    "rotate": lambda image, amount: affine(image, angle=-30 * amount),
    "shear_x": lambda image, amount: affine(image, shear=(0.3 * amount, 0)),
    "shear_y": lambda image, amount: affine(image, shear=(0, 0.3 * amount)),
    "translate_x": lambda image, amount: affine(image, translate=(0.45 * 20 * amount, 0)),
    "translate_y": lambda image, amount: affine(image, translate=(0, 0.45 * 20 * amount)),
    "brightness": lambda image, amount: TF.adjust_brightness(image, 1 + 0.9 * amount),
    "saturation": lambda image, amount: TF.adjust_saturation(image, 1 + 0.9 * amount),
    "contrast": lambda image, amount: TF.adjust_contrast(image, 1 + 0.9 * amount),
    "sharpness": lambda image, amount: TF.adjust_sharpness(image, 1 + 0.9 * amount),
    "posterize": lambda image, amount: (
        TF.posterize((255 * image).round().byte(), 8 - round(4 * abs(amount))) / 255
    ),
    "solarize": lambda image, amount: TF.solarize(image, 1 - abs(amount)),
    "autocontrast": lambda image, amount: TF.autocontrast(image),
    "equalize": lambda image, amount: TF.equalize(image),
}


def noise(count, channels, side=20):
    shape = count, channels, side, side
    return torch.randint(20, 230, shape, generator=torch.Generator().manual_seed(0)) / 255


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("name", DISTORTIONS)
def test_each_image_of_a_batch_is_distorted_as_torchvision_would(name, channels):
    images, amounts = noise(3, channels), [-1.0, 0.33, 0.77]
    found = DISTORTIONS[name](images, torch.tensor(amounts).view(3, 1, 1, 1)).clamp(0, 1)
    expected = torch.stack(list(map(TORCHVISIONS[name], images, amounts)))
    assert (found - expected).abs().max() < 1e-4


@pytest.mark.parametrize("name", DISTORTIONS)
def test_depth_moves_with_the_image_but_is_never_recoloured(name):
    images = noise(2, 3)[:, [0, 1, 2, 0]]
    result = DISTORTIONS[name](images, torch.full((2, 1, 1, 1), 0.6))
    moves = name.startswith(("rotate", "shear", "translate"))
    assert torch.equal(result[:, 3], (result if moves else images)[:, 0])


def test_images_keep_their_places_in_the_batch():
    images = noise(200, 4, side=4)
    images[:, 3] = torch.linspace(0.1, 1, 200)[:, None, None]
    result = distort(images, torch.Generator().manual_seed(0))
    assert torch.allclose(result[:, 3].amax((1, 2)), images[:, 3, 0, 0])
    assert (result != images).flatten(1).any(1).float().mean() == pytest.approx(12 / 14, abs=0.08)
