"""Office-31: office objects from a shop's catalogue, a camera and a webcam."""

from functools import partial
from itertools import permutations

from dabench.datasets.formats.class_folders import read_class_folders
from dabench.datasets.suite import Domain, Protocol, Recipe, Suite
from dabench.datasets.suites._hosts import on_drive, on_github

NAMES = """
    back_pack bike bike_helmet bookcase bottle calculator desk_chair desk_lamp desktop_computer
    file_cabinet headphones keyboard laptop_computer letter_tray mobile_phone monitor mouse mug
    paper_notebook pen phone printer projector punchers ring_binder ruler scissors speaker stapler
    tape_dispenser trash_can
"""
CLASSES = tuple(NAMES.split())
# The ten classes that Caltech-256 has too. Papers on partial adaptation keep them in the target.
IN_CALTECH = """
    back_pack bike calculator headphones keyboard laptop_computer monitor mouse mug projector
"""
WHOLE = Protocol(scored="adapted")
COUNTS = {"amazon": 2817, "dslr": 498, "webcam": 795}
FINGERPRINTS = {  # docs/data.md says which copy gave them
    "amazon": "5755a1192386b93b",
    "dslr": "7273fe28eb45628d",
    "webcam": "152d57cf2967f1de",
}
ARCHIVE = on_drive(
    "domain_adaptation_images.tar.gz",
    "md5:1b536d114869a5a8aa4580b89e9758fb",
    "0B4IapRTv9pJ1WGZVd1VDMmhwdlE 0-gNMHVtZfRAyO_t2_WrOunA",
)
MIRROR = on_github("syorami/DDC-transfer-learning", "9090f7fdd7c149c6158c5145b516abee97bb0944")

SUITE = Suite(
    "office31",
    "Office objects from a catalogue, a camera and a webcam",
    CLASSES,
    domains=tuple(
        Domain(
            name,
            partial(read_class_folders, domain=name, classes=CLASSES),
            (ARCHIVE,),
            {"train": count},
            homepage="https://faculty.cc.gatech.edu/~judy/domainadapt/",
            licence="none stated; released for research",
            citation="Saenko et al., Adapting visual category models to new domains, ECCV 2010",
            size=256,
            fingerprint=FINGERPRINTS[name],
            mirrors=(MIRROR,),
        )
        for name, count in COUNTS.items()
    ),
    tasks=tuple(f"{source}:{target}" for source, target in permutations(COUNTS, 2)),
    recipe=Recipe(
        "resnet50",
        224,
        steps=10000,
        batch_size=32,
        lr=1e-3,
        optimizer="sgd",
        weight_decay=5e-4,
        augment="crop_flip",
    ),
    protocols={
        "default": WHOLE,
        "inductive": Protocol(scored="rest", adapted=0.8),
        "partial": WHOLE.as_partial(CLASSES, kept=IN_CALTECH.split()),
        "open": WHOLE.as_open_set(known=CLASSES[:10], unused=CLASSES[10:20]),
        "open_tllib": WHOLE.as_open_set(known=CLASSES[:20]),
    },
)
