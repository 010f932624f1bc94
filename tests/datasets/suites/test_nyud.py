import io
import tarfile

import h5py
import numpy as np
import pytest
from scipy.io import loadmat

from dabench.datasets.formats.nyud_frames import frame_indices
from dabench.datasets.suites.nyud import CLASSES
from dabench.errors import InputError
from support import published_files as files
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
        return loadmat(io.BytesIO(archive.extractfile(f"nyud/{name}").read()))


def test_each_class_is_one_of_the_publishers_894_names(real_data):
    names = [name.item() for name in sample(real_data, "classMapping40.mat")["allClassName"].flat]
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
