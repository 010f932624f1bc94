"""DSN's Cropped LINEMOD: name an object and its pose, from renderings to photographs."""

from collections.abc import Iterator
from pathlib import Path

from dabench.datasets.files.folders import subfolders
from dabench.datasets.files.search import Files
from dabench.datasets.formats.linemod_frames import photographs, read_views, renderings
from dabench.datasets.formats.linemod_patches import patches
from dabench.datasets.rgbd.pose_crop import SIZE
from dabench.datasets.suite import Domain, LazyExamples, Protocol, PublishedFile, Recipe, Suite

# The bowl, cup, egg box and glue are symmetric, so a picture does not tell their pose.
CLASSES = (
    *("ape", "benchvise", "cam", "can", "cat", "driller", "duck", "holepuncher", "iron", "lamp"),
    "phone",
)
FOLDER_NAMES = {name: name for name in CLASSES} | {"benchviseblue": "benchvise"}
READY_CUT_PHOTOS = "real/*/poses.txt"


def read_synthetic(files: Files) -> Iterator[LazyExamples]:
    found = files.find("synthetic/*/poses.txt", "fine/*/poses.txt", "camPositionsElAz.txt")
    if found.name == "poses.txt":
        yield from _ready_cut(files, found.parents[1])
    else:
        views = read_views(found)
        for label, folders in _object_folders(files, "train").items():
            yield from renderings(folders[0], views, label)


def read_real(files: Files) -> Iterator[LazyExamples]:
    # Each object's photographs may lie in a place of their own, so there is nothing to choose.
    if not (found := next(files.search(READY_CUT_PHOTOS, "data/color*.jpg"), None)):
        raise files.missing(f"{READY_CUT_PHOTOS} or data/color*.jpg")
    if found.name == "poses.txt":
        yield from _ready_cut(files, files.find(READY_CUT_PHOTOS).parents[1])
    else:
        for label, folders in _object_folders(files, "data").items():
            yield from photographs(folders, label)


def _ready_cut(files: Files, root: Path) -> Iterator[LazyExamples]:
    for folder in subfolders(root):
        if label := FOLDER_NAMES.get(folder.name.lower()):
            yield from patches(folder / "poses.txt", label)
        else:
            files.warn(f"{files.shown(folder)} is left out: it is none of the suite's objects.")


def _object_folders(files: Files, name: str) -> dict[str, list[Path]]:
    """Each object may come in an archive of its own."""
    folders: dict[str, list[Path]] = {}
    for folder in files.search(*(f"{known}/{name}" for known in FOLDER_NAMES)):
        folders.setdefault(FOLDER_NAMES[folder.parent.name.lower()], []).append(folder)
    return folders


GRAZ = (
    "https://www.tugraz.at/institute/icg/research/team-lepetit/research-projects/"
    "object-detection-and-3d-pose-estimation/"
)
MUNICH = "http://campar.in.tum.de/Main/StefanHinterstoisser"
REAL_IMAGES, ADAPTED_IMAGES = 13_328, 10_673

SUITE = Suite(
    "linemod",
    "Small objects and their poses, rendered and photographed",
    CLASSES,
    domains=(
        Domain(
            "synthetic",
            read_synthetic,
            (PublishedFile("OBJECT/train, camPositionsElAz.txt, camOrientations.txt", page=GRAZ),),
            {"train": 16_962},
            homepage=GRAZ,
            licence="none known",
            citation="Wohlhart and Lepetit, Learning descriptors for object recognition and 3D "
            "pose estimation, CVPR 2015",
            size=SIZE,
        ),
        Domain(
            "real",
            read_real,
            (PublishedFile("OBJECT/data", page=MUNICH),),
            {"train": REAL_IMAGES},
            homepage=MUNICH,
            licence="CC BY 4.0 in the BOP benchmark's edition",
            citation="Hinterstoisser et al., Model based training, detection and pose estimation "
            "of texture-less 3D objects in heavily cluttered scenes, ACCV 2012",
            size=SIZE,
        ),
    ),
    tasks=("synthetic:real",),
    # Without the bottleneck's batch norm, DANN learns one fixed pose, even on the source.
    recipe=Recipe(
        "dsn_pose",
        SIZE,
        steps=10_000,
        batch_size=32,
        lr=1e-3,
        bottleneck=128,
        augment="clutter",
        pose_loss="linear",
        tuned_on={"linemod": "a quarter of the photos, to try backgrounds and the linear loss"},
    ),
    protocols={"default": Protocol(scored="rest", adapted=ADAPTED_IMAGES / REAL_IMAGES)},
    metrics=("accuracy", "angle_error"),
    class_names={
        "ape": "toy ape",
        "benchvise": "bench vise",
        "cam": "camera",
        "can": "watering can",
        "cat": "toy cat",
        "driller": "drill",
        "duck": "toy duck",
        "holepuncher": "hole punch",
    },
)
