"""DAC's style experiment (Lee et al. 2023): amplitudes carry style, and phases content.

    python examples/style_exchange.py PACS --content PACS/photo --style PACS/cartoon -o styles.png

A small decoder learns to invert the first stage of a pretrained ResNet. It then decodes one image's
features after giving them another's channel statistics (AdaIN), or its Fourier amplitudes.
"""

import argparse
import random
from collections.abc import Sequence
from pathlib import Path

import timm
import torch
import torch.nn.functional as F
from matplotlib.figure import Figure
from PIL import Image, ImageOps
from torch import Tensor, nn
from torchvision.transforms import Normalize
from torchvision.transforms.functional import to_tensor

SUFFIXES = (".jpg", ".jpeg", ".png")
TRAINING_IMAGES, BATCH = 512, 8


def exchange_amplitudes(content: Tensor, style: Tensor) -> Tensor:
    spectrum = torch.polar(torch.fft.fft2(style).abs(), torch.fft.fft2(content).angle())
    return torch.fft.ifft2(spectrum).real


def exchange_statistics(content: Tensor, style: Tensor) -> Tensor:
    """AdaIN (Huang and Belongie 2017)."""
    deviation, mean = torch.std_mean(style, (2, 3), correction=0, keepdim=True)
    return F.instance_norm(content) * deviation + mean


def build_encoder(pretrained: bool) -> nn.Module:
    """64 maps, at a quarter of the image's side."""
    net = timm.create_model("resnet18.a1_in1k", pretrained=pretrained)
    normalise = Normalize(net.pretrained_cfg["mean"], net.pretrained_cfg["std"])
    layers = normalise, net.conv1, net.bn1, net.act1, net.maxpool, net.layer1
    return nn.Sequential(*layers).eval().requires_grad_(False)


def train_decoder(features: Tensor, images: Tensor, steps: int) -> nn.Module:
    decoder = nn.Sequential(
        nn.BatchNorm2d(64),
        *(nn.Conv2d(64, 64, 3, padding=1), nn.ReLU(), nn.Upsample(scale_factor=2)),
        *(nn.Conv2d(64, 24, 3, padding=1), nn.ReLU(), nn.Upsample(scale_factor=2)),
        nn.Conv2d(24, 3, 3, padding=1),
    )
    optimizer = torch.optim.Adam(decoder.parameters(), lr=2e-3)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    for _ in range(steps):
        rows = torch.randint(len(images), (BATCH,))
        F.mse_loss(decoder(features[rows]), images[rows]).backward()
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
    return decoder.eval().requires_grad_(False)


def sample(place: Path, count: int, size: int) -> Tensor:
    """Up to this many images from a folder, or the one that is named."""
    paths = [p for p in sorted([place, *place.rglob("*")]) if p.suffix.lower() in SUFFIXES]
    if not paths:
        raise SystemExit(f"There is no JPEG or PNG image in {place}.")
    images = []
    for path in random.sample(paths, min(count, len(paths))):
        with Image.open(path) as image:
            images.append(to_tensor(ImageOps.fit(image.convert("RGB"), (size, size))))
    return torch.stack(images)


def draw(columns: dict[str, Tensor], output: Path) -> None:
    rows = len(columns["content"])
    figure = Figure(figsize=(2 * len(columns), 2 * rows + 0.3), layout="constrained")
    axes = figure.subplots(rows, len(columns), squeeze=False)
    for column, (caption, images) in zip(axes.T, columns.items(), strict=True):
        column[0].set_title(caption)
        for cell, image in zip(column, images, strict=True):
            cell.imshow(image.clamp(0, 1).permute(1, 2, 0).numpy())
            cell.set_axis_off()
    figure.savefig(output)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("images", type=Path, help="a folder of images that train the decoder")
    parser.add_argument("--content", type=Path, help="an image or a folder; by default IMAGES")
    parser.add_argument("--style", type=Path, help="likewise")
    parser.add_argument("-o", "--output", type=Path, default=Path("style_exchange.png"))
    parser.add_argument("--pairs", type=int, default=5)
    parser.add_argument("--size", type=int, default=96, help="in pixels, a multiple of 4")
    parser.add_argument("--steps", type=int, default=400)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--random-encoder", action="store_true", help="download no weights")
    options = parser.parse_args(arguments)
    if options.size < 8 or options.size % 4 or min(options.pairs, options.steps) < 1:
        parser.error("--size must be 8, 12, 16 and so on, and --pairs and --steps at least 1")
    random.seed(options.seed)
    torch.manual_seed(options.seed)

    content, style = (
        sample(place or options.images, options.pairs, options.size)
        for place in (options.content, options.style)
    )
    pairs = torch.arange(max(len(content), len(style)))
    content, style = content[pairs % len(content)], style[pairs % len(style)]
    images = sample(options.images, TRAINING_IMAGES, options.size)
    encoder = build_encoder(pretrained=not options.random_encoder)
    features = torch.cat([encoder(batch) for batch in images.split(BATCH)])
    decoder = train_decoder(features, images, options.steps)

    f_content, f_style = encoder(content), encoder(style)
    columns = {
        "content": content,
        "style": style,
        "content, decoded": decoder(f_content),
        "style's statistics": decoder(exchange_statistics(f_content, f_style)),
        "style's amplitudes": decoder(exchange_amplitudes(f_content, f_style)),
    }
    draw(columns, options.output)
    print(options.output)


if __name__ == "__main__":
    main()
