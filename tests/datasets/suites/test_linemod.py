import shutil

import numpy as np
import pytest

from dabench.datasets.suites.linemod import CLASSES
from dabench.errors import InputError
from support import published_files as files
from support.tiny_published import all_pixels, holds_exactly, prepared

POSES = [(0.5, -0.5, 0.5, 0.5), (-0.6, 0, 0.8, 0)]


@pytest.fixture
def source(tmp_path):
    return tmp_path / "source"


@pytest.fixture
def read(tmp_path, source):
    return lambda domain: prepared(f"linemod/{domain}", tmp_path / "data", source)


def test_a_photo_and_a_rendering_from_one_view_agree_in_class_pose_colour_and_depth(source, read):
    files.write_linemod(source, ("ape", "benchviseblue", "bowl"), views=2)
    real, synthetic = read("real"), read("synthetic")
    photos, renderings = np.argsort(real.names), np.argsort(synthetic.names)

    assert [CLASSES[label] for label in real.labels[photos]] == 2 * ["ape"] + 2 * ["benchvise"]
    assert (real.labels[photos] == synthetic.labels[renderings]).all()
    assert real.poses[photos] == pytest.approx(synthetic.poses[renderings], abs=1e-5)
    assert np.abs(real.pixels(photos) - synthetic.pixels(renderings).astype(int)).max() <= 3
    assert (all_pixels(real)[..., 3] == 191).all()  # 10 cm behind, in the sensor's holes too


def test_filled_depth_is_preferred_even_from_another_download(source, read):
    files.write_linemod(source / "munich", ["cat"], views=1)
    files.write(source / "graz/cat/data/inp/depth0.png", np.full((480, 640), 800, np.uint16))
    assert (all_pixels(read("real"))[..., 3] == 64).all()


def test_an_archive_beside_its_unpacked_copy_adds_no_photo(source, read):
    files.write_linemod(source, ["cat"], views=2)
    shutil.make_archive(source / "cat", "zip", source, "cat")
    assert len(read("real")) == 2


def test_a_missing_rendering_is_refused_rather_than_shifting_the_poses(source, read):
    files.write_linemod(source, ["cat"], views=2)
    (source / "cat/train/img0001.png").unlink()
    with pytest.raises(InputError, match="1 images for the 2 views"):
        read("synthetic")


@pytest.mark.parametrize("name", ["depth0.dpt", "rot0.rot", "color0.jpg"])
def test_a_cut_file_of_a_frame_is_named(name, source, read):
    files.write_linemod(source, ["cat"], views=1)
    path = source / "cat/data" / name
    files.write(path, path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(InputError, match=name):
        read("real")


def write_patches(folder, patches, entry="# {}\n{}\n"):
    for i, patch in enumerate(patches):
        files.write(folder / f"patch{i}.png", patch)
    lines = (entry.format(f"patch{i}.png", " ".join(map(str, q))) for i, q in enumerate(POSES))
    return files.write(folder / "poses.txt", "".join(lines))


@pytest.mark.parametrize("entry", ["# {}\n{}\n", "#{}\r\n{}\r\n\r\n", "{} {}\n"])
@pytest.mark.parametrize(
    ("domain", "folder", "channels"),
    [("real", "real", 3), ("synthetic", "fine", 3), ("synthetic", "synthetic", 4)],
)
def test_ready_cut_patches_keep_their_channels_and_get_a_positive_pose(
    domain, folder, channels, entry, source, read
):
    patches = files.noise("patches", 2, 64, 64, channels)
    write_patches(source / folder / "duck", patches, entry)
    store = read(domain)
    assert holds_exactly(store, {"train": (patches, [CLASSES.index("duck")] * 2)})
    expected = np.array([(0.5, -0.5, 0.5, 0.5), (0.6, 0, -0.8, 0)])
    assert store.poses[np.argsort(store.names)] == pytest.approx(expected)


def test_an_opaque_fourth_channel_is_not_depth(source, read):
    patches = files.noise("patches", 2, 64, 64, 4)
    patches[..., 3] = 255
    write_patches(source / "real/duck", patches)
    assert read("real").manifest.shape == [64, 64, 3]


@pytest.mark.parametrize("pose", ["0.6 0.8 0", "1 2 3 4", "nan 0 0 1", ""])
def test_a_pose_that_is_no_unit_quaternion_is_named(pose, source, read):
    path = write_patches(source / "real/duck", files.noise("patches", 2, 64, 64, 3))
    files.write(path, f"# patch0.png\n{pose}\n# patch1.png\n1 0 0 0\n")
    with pytest.raises(InputError, match=r"poses\.txt, at patch0\.png"):
        read("real")
