"""Roughly how large a suite's downloads and prepared domains are, before they are at hand."""

from dabench.datasets.suite import Domain, PublishedFile, Suite

JPEG_BYTES_PER_PIXEL = 0.38  # measured on photos by benchmarks/domainnet_memory.py
# Per suite, the megabytes of each published file. Those of PACS, VLCS, Office-Home, Office-31 and
# MNIST-M were taken from other copies of the same images.
MEGABYTES: dict[str, dict[str, float]] = {
    "digits": {
        "train-images-idx3-ubyte.gz": 9.9,
        "train-labels-idx1-ubyte.gz": 0,
        "t10k-images-idx3-ubyte.gz": 1.6,
        "t10k-labels-idx1-ubyte.gz": 0,
        "usps.bz2": 6.6,
        "usps.t.bz2": 1.8,
        "train_32x32.mat": 182,
        "test_32x32.mat": 64,
        "mnist_m.tar.gz": 136,
        "BSR_bsds500.tgz": 71,
    },
    "signs": {
        "GTSRB_Final_Training_Images.zip": 276,
        "GTSRB_Final_Test_Images.zip": 89,
        "GTSRB_Final_Test_GT.zip": 0.1,
    },
    "office31": {"domain_adaptation_images.tar.gz": 83},
    "nyud": {"nyu_depth_v2_labeled.mat": 2972},
    "pacs": {"PACS.zip": 179},
    "vlcs": {"VLCS.tar.gz": 3838},
    "office_home": {"OfficeHomeDataset_10072016.zip": 1126},
    "terra_incognita": {"eccv_18_annotations.tar.gz": 3, "eccv_18_all_images_sm.tar.gz": 6493},
    "domainnet": {
        "clipart.zip": 1271,
        "infograph.zip": 4339,
        "painting.zip": 3679,
        "quickdraw.zip": 460,
        "real.zip": 6062,
        "sketch.zip": 2634,
    },
    "visda": {"train.tar": 7698, "validation.tar": 1024},
}


def download_bytes(suite: str, file: PublishedFile) -> int | None:
    """None if the size is not known. A list of file names is too small to count."""
    megabytes = (
        0
        if file.name.endswith(("_train.txt", "_test.txt"))
        else MEGABYTES.get(suite, {}).get(file.name)
    )
    return None if megabytes is None else round(1e6 * megabytes)


def prepared_bytes(suite: Suite, domain: Domain) -> int:
    """Images that keep their published size are taken to be as large as the recipe's."""
    pixels = sum(domain.counts.values()) * (domain.size or suite.recipe.image_size) ** 2
    return round(pixels * (JPEG_BYTES_PER_PIXEL if domain.encoding == "jpeg" else domain.channels))
