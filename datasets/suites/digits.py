"""The digit benchmarks of DANN, ADDA and DSN."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from random import Random

from dabench.datasets.files.search import Files
from dabench.datasets.formats import digit_files
from dabench.datasets.formats.parsing import read_list
from dabench.datasets.pictures.images import list_images, read_pixels
from dabench.datasets.suite import (
    Domain,
    Example,
    LazyExamples,
    Protocol,
    PublishedFile,
    Recipe,
    Split,
    Suite,
)
from dabench.datasets.suites._hosts import on_drive, on_github
from dabench.datasets.suites._names import DIGITS
from dabench.datasets.synthetic.mnist import MNIST, blend
from dabench.datasets.synthetic.numbers import draw_number

SPLITS: tuple[Split, ...] = ("train", "test")
FONT_NUMBERS: dict[Split, int] = {"train": 30_000, "test": 3_000}
# torchvision keeps these beside MNIST, under the same file names.
MNIST_LOOKALIKES = re.compile(r"fashion.?mnist|kmnist", re.IGNORECASE)


def read_mnist(files: Files) -> Iterator[Example]:
    for split, prefix in zip(SPLITS, ("train", "t10k"), strict=True):
        path = _mnist_file(files, f"{prefix}-images-idx3-ubyte", f"image_list/mnist_{split}.txt")
        if path.suffix == ".txt":  # TLlib's layout
            yield from read_list(path, path.parents[1], split)
        else:
            labels = _mnist_file(files, f"{prefix}-labels-idx1-ubyte")
            yield from _examples(digit_files.load_idx(path, labels), split)


def _mnist_file(files: Files, name: str, *others: str) -> Path:
    unpacked = name.replace("-idx", "[-.]idx")  # some unpackers write a dot
    if path := files.choose(unpacked, f"{name}.gz", *others, fits=_is_mnists_own):
        return path
    raise files.missing(f"{name}.gz of MNIST")


def _is_mnists_own(path: Path) -> bool:
    return path.is_file() and not any(map(MNIST_LOOKALIKES.fullmatch, path.parts[-3:-1]))


def read_usps(files: Files) -> Iterator[Example]:
    for split, libsvm in zip(SPLITS, ("usps.bz2", "usps.t.bz2"), strict=True):
        path = files.find(libsvm, f"zip.{split}.gz", f"zip.{split}", f"image_list/usps_{split}.txt")
        if path.suffix == ".txt":  # TLlib's layout
            yield from read_list(path, path.parents[1], split)
        elif path.suffix == ".bz2":
            yield from _examples(digit_files.load_libsvm_usps(path), split)
        else:
            yield from _examples(digit_files.load_table_usps(path), split)


def read_mat(files: Files, prefix: str) -> Iterator[Example]:
    for split in SPLITS:
        yield from _examples(digit_files.load_mat(files.find(f"{prefix}{split}_32x32.mat")), split)


def read_mnist_m(files: Files) -> Iterator[LazyExamples]:
    for split in SPLITS:
        path = files.find(f"mnist_m_{split}_labels.txt")
        for example in read_list(path, path.parent / f"mnist_m_{split}", split):
            yield partial(_without_border, example)


def _without_border(example: Example) -> list[Example]:
    """MNIST-M pads MNIST's 28 pixels to 32. Resizing would make its digits smaller than MNIST's."""
    assert isinstance(example.pixels, Path)
    pixels = read_pixels(example.pixels)
    return [replace(example, pixels=pixels[2:-2, 2:-2] if len(pixels) == 32 else pixels)]


def read_mnist_bsds(files: Files) -> Iterator[Example]:
    paths = list_images(files.find("images/train/*.jpg").parent)
    return blend(files.prepared(MNIST), [read_pixels(path) for path in paths])


def read_font_numbers(_: Files) -> Iterator[Example]:
    random = Random(0)
    for split, count in FONT_NUMBERS.items():
        for index in range(count):
            yield Example(draw_number(index % 10, random), index % 10, split, f"{split}/{index}")


def _examples(digits: digit_files.Digits, split: Split) -> Iterator[Example]:
    for index, (image, label) in enumerate(zip(*digits, strict=True)):
        yield Example(image, int(label), split, f"{split}/{index}")


def _published(md5s: dict[str, str], *bases: str) -> tuple[PublishedFile, ...]:
    return tuple(
        PublishedFile(name, f"md5:{md5}", tuple(base + name for base in bases))
        for name, md5 in md5s.items()
    )


BERKELEY = "http://www.eecs.berkeley.edu/Research/Projects/CS/vision/grouping"
GANIN = "Ganin and Lempitsky, Unsupervised domain adaptation by backpropagation, ICML 2015"
MNIST_M_MIRROR = on_github(
    "ShichengChen/Domain-Adversarial-Training-of-Neural-Networks",
    "dae4e088b27b9e0d6c8d586fa9972f86c97cb503",
)
DOMAINS = (
    Domain(
        "mnist",
        read_mnist,
        _published(
            {
                "train-images-idx3-ubyte.gz": "f68b3c2dcbeaaa9fbdd348bbdeb94873",
                "train-labels-idx1-ubyte.gz": "d53e105ee54ea40749a09fcbcd1e9432",
                "t10k-images-idx3-ubyte.gz": "9fb629c4189551a2d022fa330f9573f3",
                "t10k-labels-idx1-ubyte.gz": "ec29112dd5afa0611ce80d1b7f02629c",
            },
            "https://ossci-datasets.s3.amazonaws.com/mnist/",
            "http://yann.lecun.com/exdb/mnist/",
        ),
        {"train": 60_000, "test": 10_000},
        homepage="http://yann.lecun.com/exdb/mnist/",
        licence="CC BY-SA 3.0",
        citation="LeCun et al., Gradient-based learning applied to document recognition, 1998",
        channels=1,
        fingerprint="f56c5cbff9670b8b",
    ),
    Domain(
        "usps",
        read_usps,
        _published(
            {
                "usps.bz2": "ec16c51db3855ca6c91edd34d0e9b197",
                "usps.t.bz2": "8ea070ee2aca1ac39742fdd1ef5ed118",
            },
            "https://www.csie.ntu.edu.tw/~cjlin/libsvmtools/datasets/multiclass/",
        ),
        {"train": 7_291, "test": 2_007},
        homepage="https://www.csie.ntu.edu.tw/~cjlin/libsvmtools/datasets/multiclass.html#usps",
        licence="none known",
        citation="Hull, A database for handwritten text recognition research, TPAMI 1994",
        channels=1,
    ),
    Domain(
        "svhn",
        partial(read_mat, prefix=""),
        _published(
            {
                "train_32x32.mat": "e26dedcc434d2e4c54c9b2d4a06d8373",
                "test_32x32.mat": "eb5a983be6a315427106f1b164d9cef3",
            },
            "http://ufldl.stanford.edu/housenumbers/",
        ),
        {"train": 73_257, "test": 26_032},
        homepage="http://ufldl.stanford.edu/housenumbers/",
        licence="non-commercial use",
        citation="Netzer et al., Reading digits in natural images with unsupervised feature "
        "learning, NIPS Workshop 2011",
    ),
    Domain(
        "mnist_m",
        read_mnist_m,
        (
            on_drive(
                "mnist_m.tar.gz",
                "sha256:022d6584383f38fce6f53ca1387dcac9a51986cee5e4d231544546ec103501a6",
                "0B_tExHiYS-0veklUZHFYT19KYjg 0-DE7ivVVSn8PwP9fdHvSUfA",
            ),
        ),
        {"train": 59_001, "test": 9_001},
        homepage="http://yaroslav.ganin.net",
        licence="those of MNIST and BSDS500",
        citation=GANIN,
        size=28,
        fingerprint="41202b8a2b6e2535",  # docs/data.md says which copy gave it
        mirrors=(MNIST_M_MIRROR,),
        version=2,
    ),
    Domain(
        "syn_numbers",
        partial(read_mat, prefix="synth_"),
        (
            PublishedFile(
                "SynthDigits.zip",
                page="https://drive.google.com/file/d/0B9Z4d7lAwbnTSVR1dEFSRUFxOUU",
            ),
        ),
        {"train": 479_400, "test": 9_553},
        homepage="http://yaroslav.ganin.net",
        licence="CC BY 4.0",
        citation=GANIN,
    ),
    Domain(
        "mnist_bsds",
        read_mnist_bsds,
        (PublishedFile("BSR_bsds500.tgz", urls=(f"{BERKELEY}/BSR/BSR_bsds500.tgz",)),),
        {"train": 60_000, "test": 10_000},
        licence="MNIST's; the photos are for non-commercial research and education",
        citation="Arbeláez et al., Contour detection and hierarchical image segmentation, 2011",
        stand_in=True,
        needs=(MNIST,),
        version=2,
    ),
    Domain("font_numbers", read_font_numbers, counts=FONT_NUMBERS, stand_in=True),
)

# The two differ in the size and slant of their digits, which `affine` varies.
USPS_RECIPE = Recipe(
    "dann_mnist_norm",
    28,
    steps=2000,
    batch_size=32,
    lr=3e-3,
    lr_schedule="cosine",
    beta1=0.5,
    augment="affine",
    bottleneck=128,
    passes="separate",
    name="USPS",
    tuned_on={"digits/mnist": "a fifth of MNIST's training images"},
)
# Standardised images and Adam's low β₁ are what let adversarial methods adapt in so few steps.
MNIST_M_RECIPE = Recipe(
    "dann_mnist_norm",
    28,
    steps=5000,
    batch_size=32,
    lr=2e-3,
    lr_schedule="cosine",
    beta1=0.5,
    name="MNIST-M",
    tuned_on={"digits/mnist_m": "a fifth of MNIST-M's training images"},
)
SVHN_RECIPE = Recipe("dann_svhn", 32, steps=10_000, batch_size=64, lr=3e-4, name="SVHN")

SUITE = Suite(
    "digits",
    "Handwritten and printed digits",
    classes=tuple(DIGITS),
    class_names=DIGITS,
    domains=DOMAINS,
    tasks=("mnist:usps", "usps:mnist", "svhn:mnist", "mnist:mnist_m", "syn_numbers:svhn"),
    recipe=USPS_RECIPE,
    refinements={
        **dict.fromkeys(("mnist_m", "mnist_bsds"), MNIST_M_RECIPE),
        **dict.fromkeys(("svhn", "syn_numbers", "font_numbers"), SVHN_RECIPE),
    },
    protocols={
        "default": Protocol(),
        # Scores held-out target training images, so that tuning never sees the test split.
        "tuning": Protocol(scored="rest", adapted=0.8),
        # ADDA scores the images that it adapted on. It samples MNIST and USPS (`adda`), and uses
        # whole sets for SVHN to MNIST (`transductive`).
        "adda": Protocol(scored="adapted", shares={"mnist": 2000 / 60_000, "usps": 1800 / 7291}),
        "transductive": Protocol(scored="adapted"),
    },
)
