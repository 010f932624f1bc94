"""Office-Home: everyday objects as art, clip art, product shots and photos."""

from collections.abc import Iterator
from functools import partial

from dabench.datasets.files.search import Files
from dabench.datasets.formats.class_folders import read_class_folders
from dabench.datasets.suite import Domain, Example
from dabench.datasets.suites._domainbed import PROTOCOLS, SIZE, domainbed_suite
from dabench.datasets.suites._hosts import on_drive

NAMES = """
    Alarm_Clock Backpack Batteries Bed Bike Bottle Bucket Calculator Calendar Candles Chair
    Clipboards Computer Couch Curtains Desk_Lamp Drill Eraser Exit_Sign Fan File_Cabinet Flipflops
    Flowers Folder Fork Glasses Hammer Helmet Kettle Keyboard Knives Lamp_Shade Laptop Marker
    Monitor Mop Mouse Mug Notebook Oven Pan Paper_Clip Pen Pencil Postit_Notes Printer Push_Pin
    Radio Refrigerator Ruler Scissors Screwdriver Shelf Sink Sneakers Soda Speaker Spoon TV Table
    Telephone ToothBrush Toys Trash_Can Webcam
"""
CLASSES = tuple(NAMES.split())
COUNTS = {"art": 2427, "clipart": 4365, "product": 4439, "real_world": 4357}
OTHER_NAMES = {"clipart": ("clip_art",), "real_world": ("real",)}  # in other editions
ARCHIVE = on_drive(
    "OfficeHomeDataset_10072016.zip",
    "md5:b1c14819770c4448fd5b6d931031c91c",
    "0B81rNlvomiwed0V1YUxQdC1uOTg 0-2SNWq0CDAuWOBRRBL7ZZsw",
    "1uY0pj7oFsjMxRwaD3Sxy0jgel0fsYXLC",  # DomainBed's copy
)


def read(files: Files, domain: str) -> Iterator[Example]:
    return read_class_folders(files, domain, CLASSES, OTHER_NAMES.get(domain, ()))


SUITE = domainbed_suite(
    "office_home",
    "Everyday objects as art, clip art, product shots and photos",
    CLASSES,
    (
        Domain(
            name,
            partial(read, domain=name),
            (ARCHIVE,),
            {"train": count},
            homepage="https://www.hemanthdv.org/officeHomeDataset.html",
            licence="fair use, for non-commercial research and education",
            citation="Venkateswara et al., Deep hashing network for unsupervised domain "
            "adaptation, CVPR 2017",
            size=SIZE,
        )
        for name, count in COUNTS.items()
    ),
    protocols={
        **PROTOCOLS,
        "partial": PROTOCOLS["whole"].as_partial(CLASSES, kept=CLASSES[:25]),
        "open": PROTOCOLS["whole"].as_open_set(known=CLASSES[:25]),
    },
)
