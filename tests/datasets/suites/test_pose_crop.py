"""Patches of a scene that is drawn from its geometry."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from dabench.datasets.rgbd.camera import Camera
from dabench.datasets.rgbd.pose_crop import Viewpoint, crop, fill_holes

CAMERA = Camera(570, 575, 325, 242)


def photograph(rotation, translation):
    """A red ball at the object's centre and a green one 7 cm above, before a far wall."""
    colour, depth = np.zeros((480, 640, 3), np.uint8), np.full((480, 640), 300.0)
    rows, columns = np.indices(depth.shape)
    for channel, point in enumerate([(0, 0, -5), (0, 0, -12)]):
        x, y, z = rotation @ point + translation
        ball = np.hypot(columns - (325 + 570 * x / z), rows - (242 + 575 * y / z)) < 570 * 1.5 / z
        colour[ball, channel], depth[ball] = 255, z
    return colour, depth


def middle(weights):
    return [np.average(axis, weights=weights) for axis in np.indices(weights.shape)]


@pytest.mark.parametrize("seed", range(4))
def test_the_object_is_centred_upright_and_to_scale_however_the_camera_is_held(seed):
    random = np.random.default_rng(seed)
    azimuth, pan, tilt, roll = random.uniform((0, -12, -12, -180), (360, 12, 12, 180))
    side_on = Rotation.from_euler("zx", [azimuth, -90], degrees=True).as_matrix()
    held = Rotation.from_euler("zyx", [roll, pan, tilt], degrees=True).as_matrix()
    rotation = held @ side_on
    translation = held @ (0, 0, random.uniform(70, 110)) - rotation @ (0, 0, -5)

    view = Viewpoint.upright(rotation, translation)
    patch = crop(*photograph(rotation, translation), view, CAMERA)

    assert middle(patch[..., 0]) == pytest.approx([31.5, 31.5], abs=0.4)
    assert middle(patch[..., 1]) == pytest.approx([31.5 - 7 * 64 / 20, 31.5], abs=0.4)
    assert patch[32, 32, 3] in (127, 128)
    assert patch[60, 60, 3] == 255
    rendered = Viewpoint.on_sphere(0, np.radians(azimuth), 40)
    assert view.quaternion() == pytest.approx(rendered.quaternion())


def test_a_renderings_quaternion_puts_the_camera_at_its_elevation_and_azimuth():
    for elevation, azimuth in np.random.default_rng(0).uniform((0, -3), (1.5, 3), (20, 2)):
        w, x, y, z = Viewpoint.on_sphere(elevation, azimuth, 40).quaternion()
        forward = np.array([2 * (x * z - w * y), 2 * (y * z + w * x), 1 - 2 * (x * x + y * y)])
        around = np.cos(elevation) * np.array([np.sin(azimuth), np.cos(azimuth)])
        assert -forward == pytest.approx([*around, -np.sin(elevation)])
        assert w >= 0


def test_an_object_seen_from_straight_above_keeps_the_cameras_up():
    view = Viewpoint.upright(np.eye(3), np.array([0, 0, 80]))
    assert view.quaternion() == pytest.approx((1, 0, 0, 0))


def test_depth_spans_twenty_centimetres_on_either_side_of_the_centre():
    view, black = Viewpoint.on_sphere(0.5, 0, 40), np.zeros((480, 640, 3), np.uint8)
    levels = [
        crop(black, np.full((480, 640), distance), view, CAMERA)[0, 0, 3]
        for distance in (5, 20, 30, 60, 200)
    ]
    assert levels == [0, 0, 64, 255, 255]


def test_a_hole_takes_the_nearest_depth():
    assert fill_holes(np.array([[5, 0, 0, 9, 0]])).tolist() == [[5, 5, 9, 9, 9]]
