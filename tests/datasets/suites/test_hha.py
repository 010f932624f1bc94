"""HHA on a room whose geometry is known, and against the reference images."""

import tarfile

import numpy as np
import pytest
from PIL import Image
from scipy.ndimage import binary_erosion
from scipy.spatial.transform import Rotation

from dabench.datasets.rgbd.camera import Camera
from dabench.datasets.rgbd.hha import encode_hha, fit_normals

CAMERA = Camera(130, 130, 79.5, 59.5)
SHAPE = (120, 160)
EVERYWHERE = np.ones(SHAPE, bool)


def room(pitch, roll, camera_height, wall_distance):
    """Each pixel's depth and true height, and where the floor and the wall are, edges aside."""
    rows, columns = np.indices(SHAPE)
    rays = np.dstack([(columns - 79.5) / 130, (rows - 59.5) / 130, np.ones(SHAPE)])
    level = rays @ Rotation.from_euler("zx", [roll, -pitch], degrees=True).as_matrix().T
    to_floor = camera_height / level[..., 1].clip(1e-9)
    depth = np.minimum(to_floor, wall_distance / level[..., 2])
    floor, wall = (
        binary_erosion(surface, np.ones((7, 7)), border_value=1)
        for surface in (depth == to_floor, depth != to_floor)
    )
    return depth, camera_height - depth * level[..., 1], floor, wall


@pytest.mark.parametrize("seed", range(5))
def test_a_tilted_camera_sees_a_level_floor_and_an_upright_wall(seed):
    pitch, roll, camera_height = np.random.default_rng(seed).uniform((15, -10, 100), (28, 10, 150))
    depth, height, floor, wall = room(pitch, roll, camera_height, wall_distance=330)
    assert min(floor.mean(), wall.mean()) > 0.1

    hha = encode_hha(depth, EVERYWHERE, CAMERA).astype(int)

    assert np.abs(hha[..., 0] - np.minimum(31000 / depth, 255)).max() <= 0.5
    assert np.abs(hha[..., 1] - height).max() < 3
    assert np.abs(hha[..., 2][floor] - 38).max() <= 1
    assert np.abs(hha[..., 2][wall] - (38 + 90)).max() <= 1


def test_a_frame_without_a_floor_takes_the_camera_to_be_130_cm_high():
    hha = encode_hha(np.full(SHAPE, 150.0), EVERYWHERE, CAMERA)
    assert np.abs(hha[:, 0, 1] - (130 - 150 * (np.arange(120) - 59.5) / 130)).max() <= 0.5


def test_near_and_high_points_saturate_rather_than_wrap():
    near = encode_hha(np.full(SHAPE, 60.0), EVERYWHERE, CAMERA)
    tall = encode_hha(np.full(SHAPE, 600.0), EVERYWHERE, CAMERA)
    assert (near[..., 0] == 255).all()
    assert (tall[:60, :, 1] == 255).all()


def test_what_fills_a_hole_does_not_bend_the_surface_around_it():
    depth, measured = np.full(SHAPE, 200.0), EVERYWHERE.copy()
    depth[40:60, 40:60], measured[40:60, 40:60] = 170, False

    angle = encode_hha(depth, measured, CAMERA)[..., 2]

    assert (angle[measured] == 38 + 90).all()
    assert (angle[43:57, 43:57] == 38 + 180).all()


def test_normals_are_the_least_squares_planes_of_their_windows():
    random = np.random.default_rng(0)
    depth, measured = random.uniform(200, 210, SHAPE), random.random(SHAPE) > 0.2
    rays = CAMERA.rays(*SHAPE)

    normals = fit_normals(depth, measured, rays, radius=3)

    for row, column in [(0, 0), (119, 80), *random.integers(SHAPE, size=(20, 2))]:
        window = np.s_[max(row - 3, 0) : row + 4, max(column - 3, 0) : column + 4]
        seen = measured[window]
        plane = np.linalg.lstsq(rays[window][seen], 1 / depth[window][seen])[0]
        assert normals[row, column] == pytest.approx(plane / np.linalg.norm(plane), abs=1e-7)


@pytest.mark.parametrize(
    ("reference", "holes_from"), [("hha_python", "rawdepth"), ("hha_matlab", "depth")]
)
def test_a_real_frame_matches_the_reference_encoders(real_data, reference, holes_from):
    with tarfile.open(real_data / "nyud/nyud_samples.tar.gz") as archive:
        depth, holes, expected = (
            np.asarray(Image.open(archive.extractfile(f"nyud/frame_0001/{name}.png")))
            for name in ("depth", holes_from, reference)
        )
    hha = encode_hha(depth / 100, holes > 0, Camera(518.8579, 519.4696, 324.5824, 252.7362))
    assert (np.abs(hha - expected.astype(int)) <= 1).mean(axis=(0, 1)).min() > 0.99
