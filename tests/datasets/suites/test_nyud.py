import io
import tarfile
from functools import partial

import h5py
import numpy as np
import pytest
from PIL import Image
from scipy import ndimage
from scipy.io import loadmat

from dabench.datasets.formats.nyud_frames import frame_indices
from dabench.datasets.suites.nyud import CLASSES
from dabench.errors import InputError
from support import published_files as files
from support.in_process import command
from support.tiny_published import all_pixels, prepared

OBJECTS = [(2, 1), (2, 2), (2, 3), (2, 4), (3, 1), (5, 1)]  # label and instance
CLASS_OF = {2: "chair", 3: "night-stand", 5: "garbage-bin"}


@pytest.fixture(scope="module")
def labelled_file(tmp_path_factory):
    return files.write_nyud(tmp_path_factory.mktemp("nyud"))


def test_each_instance_of_the_19_classes_gives_one_tight_crop(labelled_file, tmp_path):
    store = prepared("nyud/rgb", tmp_path, labelled_file)
    crops = all_pixels(store)
    assert (crops == crops[:, :1, :1]).all()  # no wall, and none of the white border
    found = [(*crop[0, 0], CLASSES[label]) for crop, label in zip(crops, store.labels, strict=True)]
    assert sorted(found) == [(f, *pair, CLASS_OF[pair[0]]) for f in (0, 1) for pair in OBJECTS]
    assert len(set(zip(store.groups, crops[:, 0, 0, 0], strict=True))) == 2  # a group is a frame


def test_the_target_is_the_other_frames_depth_as_hha(labelled_file, tmp_path):
    store = prepared("nyud/hha", tmp_path, labelled_file)
    found = zip(all_pixels(store)[:, 112, 112], store.labels, strict=True)
    assert sorted((hha[0], hha[2], CLASSES[label]) for hha, label in found) == sorted(
        (round(310 / (1 + frame / 20 + label / 2 + instance / 10)), 38 + 90, CLASS_OF[label])
        for frame in (2, 3)
        for label, instance in OBJECTS
    )


def test_the_whole_file_splits_into_381_and_414_other_frames():
    train, val = (set(frame_indices(part, 1449)) for part in ("train", "val"))
    assert (len(train), len(val), len(train | val)) == (381, 414, 795)


def sample(real_data, name):
    with tarfile.open(real_data / "nyud/nyud_samples.tar.gz") as archive:
        file = io.BytesIO(archive.extractfile(f"nyud/{name}").read())
    return loadmat(file, simplify_cells=True) if ".mat" in name else np.asarray(Image.open(file))


def write_real_frames(real_data, folder):
    """Four frames in colour, and two in depth, also mirrored. Connected regions are the objects."""
    read = partial(sample, real_data)
    table = read("classMapping40.mat")
    names = [*table["allClassName"]]

    def whole(layer):
        top, left = {425: (45, 40), 468: (6, 7), 480: (0, 0)}[len(layer)]
        margins = (top, 480 - top - len(layer)), (left, 640 - left - layer.shape[1]), (0, 0)
        return np.pad(layer, margins[: layer.ndim])

    def frame(mask, classes, rgb=None, metres=None):
        labels, instances = np.zeros((2, *mask.shape), np.uint16)
        for value, name in ((value, name) for value, name in classes if name in names):
            labels[mask == value] = names.index(name) + 1
            instances += ndimage.label(mask == value)[0].astype(np.uint16)
        rgb = np.zeros((*mask.shape, 3), np.uint8) if rgb is None else rgb[..., :3]
        depths = np.float32(metres or np.zeros((2, *mask.shape)))
        return [*map(whole, (rgb, *depths, labels, instances.astype(np.uint8)))]

    forty = [*enumerate(table["className"])]
    thirteen = [*enumerate(read("class13Mapping.mat")["classMapping13"]["classNames"], start=1)]
    frames = [
        frame(read(f"rgb_label40/{number}_mask.png"), forty, read(f"rgb_label40/{number}.png"))
        for number in ("000834", "000972", "001096", "001391")
    ]
    for name, per_metre in ("frame_1407", 1000), ("frame_0001", 10_000):
        metres = [read(f"{name}/{kind}.png") / per_metre for kind in ("depth", "rawdepth")]
        frames.append(frame(read(f"{name}/label13.png"), thirteen, metres=metres))
    frames += [[layer[:, ::-1] for layer in own] for own in frames[-2:]]
    layers = "images", "depths", "rawDepths", "labels", "instances"
    stacked = map(np.stack, zip(*frames, strict=True))
    return files.write_labelled_mat(folder, dict(zip(layers, stacked, strict=True)), names)


@pytest.mark.slow
def test_real_frames_go_through_adda_paper_to_a_leaderboard(real_data, tmp_path):
    path, data = write_real_frames(real_data, tmp_path), ("--data-dir", tmp_path / "data")
    command("data", "prepare", "nyud", "--from", path, *data)
    store = prepared("nyud/hha", tmp_path / "data", path)
    assert {CLASSES[label] for label in store.labels} == {"chair", "sofa", "table"}
    # The middle channel is the height above the floor, in centimetres.
    assert 20 < np.median(all_pixels(store)[:, 112, 112, 1]) < 120

    keys = ("--set=steps=4", "--set=batch_size=2", "--set=image_size=32", "--set=backbone=lenet")
    run = ("grid", "run", "adda-paper", "-d", "nyud", "--seeds", 1, "--in-process", *keys, *data)
    table = command(*run, "--workspace", tmp_path / "runs").stdout
    assert all(row in table for row in ("source_only", "adda", "target_only", "class_accuracy"))


def test_each_class_is_one_of_the_publishers_894_names(real_data):
    names = [*sample(real_data, "classMapping40.mat")["allClassName"]]
    assert len(names) == 894
    assert [names.count(name.replace("-", " ")) for name in CLASSES] == [1] * 19


def test_the_split_covers_exactly_the_publishers_training_frames(real_data):
    splits = sample(real_data, "splits.mat")
    ours = sorted([*frame_indices("train", 1449), *frame_indices("val", 1449)])
    assert ours == sorted(splits["trainNdxs"].ravel() - 1)


@pytest.mark.parametrize("kept", [0, 5000])
def test_a_cut_file_is_named(kept, labelled_file, tmp_path):
    path = files.write(tmp_path / "cut" / labelled_file.name, labelled_file.read_bytes()[:kept])
    with pytest.raises(InputError, match=r"cut/nyu_depth_v2_labeled\.mat: cannot be read"):
        prepared("nyud/rgb", tmp_path / "data", path)


def test_frames_with_other_axes_are_refused(tmp_path):
    with h5py.File(tmp_path / "nyu_depth_v2_labeled.mat", "w") as file:
        file["images"] = np.zeros((1, 480, 640, 3), np.uint8)
    with pytest.raises(InputError, match=r"shape \(1, 480, 640, 3\)"):
        prepared("nyud/rgb", tmp_path / "data", tmp_path)
