import cv2
import numpy as np
import pytest

from opd_tf.arrays import blur
from opd_tf.frames.registration import register
from opd_tf.frames.transforms import AScanShift
from tests.helpers import noisy, star_field, views

SHIFTS = [(0, 0), (50, -31), (-12, 47), (3, 4), (-1, 0)]


def found(frames, motion="auto"):
    return register([np.atleast_3d(frame) for frame in frames], motion)


def shifts(registration):
    return [move.shift for move in registration.transforms]


def test_whole_pixel_shifts_are_exact(rng, photo):
    np.testing.assert_array_equal(shifts(found(noisy(rng, views(photo, SHIFTS, 256)))), SHIFTS)


@pytest.mark.parametrize("fixed", ["hot pixels", "columns", "rows", "dark frame"])
@pytest.mark.parametrize("stars", [False, True])
def test_the_scene_is_followed_and_not_the_sensor(rng, grey, fixed, stars):
    sensor = {
        "hot pixels": 5000 * (rng.random((256, 256)) < 0.005),
        "columns": rng.normal(0, 100, 256),
        "rows": rng.normal(0, 100, (256, 1)),
        "dark frame": rng.normal(0, 25, (256, 256)),
    }[fixed]
    scene = star_field(rng, 512, 200) if stars else grey
    frames = noisy(rng, views(scene, SHIFTS[:4], 256) + sensor, sigma=10)
    np.testing.assert_allclose(shifts(found(frames)), SHIFTS[:4], atol=0.3)


@pytest.mark.parametrize(
    ("stars", "angle", "zoom"),
    [
        (False, 0, 1),
        (False, 1, 1),
        (False, -6, 1.02),
        (True, 0.5, 1),
        (True, 14, 1),
        (True, 180, 1),
    ],
)
def test_subpixel_rotation_and_zoom(rng, grey, stars, angle, zoom):
    scene = star_field(rng, 512, 200) if stars else grey
    matrix = cv2.getRotationMatrix2D((255.5, 255.5), angle, zoom)
    matrix[:, 2] += (6.4, -3.7)
    moved = cv2.warpAffine(scene, matrix, (512, 512), flags=cv2.INTER_LANCZOS4)
    move = found(noisy(rng, np.stack([scene, moved])[:, 96:416, 96:416], sigma=10)).transforms[1]
    np.testing.assert_allclose(move.shift, (6.4, -3.7), atol=0.1)
    np.testing.assert_allclose(move.matrix[:2, :2], matrix[:, :2], atol=1.5e-3)


@pytest.mark.parametrize("kind", ["photo", "ramp", "flat", "grain", "checks", "constant"])
@pytest.mark.parametrize("grain", [0.1, 1.2])
def test_still_frames_stay_put(rng, grey, kind, grain):
    y, x = np.mgrid[:160, :160]
    scene = {
        "photo": grey[100:260, 150:310],
        "ramp": x + 0.3 * y,
        "flat": 0 * x,
        "grain": rng.normal(0, 30, x.shape),
        "checks": 80 * ((x // 4 + y // 4) % 2),
        "constant": 0 * x,
    }[kind]
    noise = np.stack([blur(frame, grain) for frame in noisy(rng, 0 * x, 8)])
    assert found(scene + noise * 20 / noise.std() * (kind != "constant")).motion == "none"


def retina(rng):
    y, x = np.mgrid[:200, :400]
    depth = y - 90 - 15 * np.cos(x / 70)
    layers = sum(
        level * np.exp(-(((depth - at) / width) ** 2))
        for level, at, width in ((120, -30, 3), (60, -10, 6), (160, 20, 4))
    )
    texture = blur(rng.normal(0, 130, x.shape), 2) * (depth > -30) * (depth < 50)
    return (50 + layers + texture).astype(np.float32)[..., None]


@pytest.mark.parametrize("motion", ["a-scan", "auto"])
def test_a_scans_are_aligned_one_by_one(rng, motion):
    scan, bend = retina(rng), np.rint(6 * np.sin(np.arange(400) / 90) + 4).astype(int)
    moved = np.nan_to_num(AScanShift(-9, -bend).apply(scan), nan=50)
    frames = noisy(rng, np.stack([scan, moved]))
    registration = found(frames, motion)
    move = registration.transforms[1]
    assert registration.motion == "a-scan"
    assert abs(move.sideways - 9) <= 1
    assert np.abs(move.axial - np.roll(bend, -9))[20:-20].mean() < 0.5
    aligned = registration.apply(frames)[1]
    assert np.isin(aligned[~np.isnan(aligned)], frames[1]).all()


def test_a_blank_first_frame_hands_over_to_the_second(rng, grey):
    frames = views(grey, [(0, 0), (0, 0), (7, 2), (-5, 9)])
    frames[0] = 0
    assert shifts(found(noisy(rng, frames)))[2:] == [(7, 2), (-5, 9)]


def test_the_stars_of_m13_drift(shared):
    from opd_tf.files import open_stack

    assert 44 < register(open_stack([shared / "astro/m13"]).repeats({})).drift < 49
