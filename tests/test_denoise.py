"""One image through each zoo model."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import opd_tf
from tests.helpers import noisy, psnr


def test_noise_falls(zoo_model, rng, photo):
    for clean in (photo[:160, 160:320], photo[:160, 160:320, 1]):
        frame = noisy(rng, clean)
        assert psnr(clean, zoo_model.denoise(frame)) > psnr(clean, frame) + 4


@pytest.mark.parametrize("size", [(1, 1), (5, 5), (37, 53), (1, 40)])
@pytest.mark.parametrize("channels", [(), (1,), (2,), (3,), (4,)])
def test_shape_comes_back(zoo_model, rng, size, channels):
    result = zoo_model.denoise(rng.random(size + channels))
    assert (result.shape, result.dtype) == (size + channels, np.float32)
    assert np.isfinite(result).all()


def test_large_odd_shape_comes_back(model, rng):
    assert model.denoise(rng.random((840, 643, 3))).shape == (840, 643, 3)


@given(
    st.sampled_from(["bool", "u1", "i1", "u2", ">i2", "u4", "i8", "f2", "f4", "f8"]),
    st.integers(1, 50),
    st.integers(1, 50),
)
def test_type_does_not_change_the_result(model, dtype, height, width):
    image = np.random.default_rng(0).integers(0, 100, (height, width)).astype(dtype)
    np.testing.assert_array_equal(model.denoise(image), model.denoise(image.astype("f4")))


@given(st.integers(1, 330), st.integers(1, 330), st.integers(40, 200))
def test_tiled_equals_whole(model, height, width, tile):
    image = noisy(np.random.default_rng(0), np.add.outer(np.arange(height), np.arange(width)) / 2)
    difference = model.denoise(image, tile=tile) - model.denoise(image)
    assert np.abs(difference).max() <= 1e-3 * np.ptp(image)


def test_tiles_of_64_leave_no_seam(zoo_model, rng):
    image = noisy(rng, np.tile(np.linspace(0, 255, 260), (150, 1)))
    assert np.abs(zoo_model.denoise(image, tile=64) - zoo_model.denoise(image)).max() < 0.255


@pytest.mark.parametrize(
    ("gain", "offset"), [(16, 0), (1, -2000), (1e-8, 0), (1e4, 1e6), (1e-22, 0), (2, 30000)]
)
def test_gain_and_offset_pass_through(zoo_model, rng, grey, gain, offset):
    frame = noisy(rng, grey[100:196, 200:296])
    result = (zoo_model.denoise(frame * gain + offset) - offset) / gain
    np.testing.assert_allclose(result, zoo_model.denoise(frame), atol=0.1)


def test_a_saturated_spot_stays_and_grows_no_halo(zoo_model, rng):
    image = rng.integers(0, 4, (96, 96)).astype(np.uint16)
    image[40, 47] = 65535
    result = zoo_model.denoise(image)
    assert result[40, 47] == pytest.approx(65535, rel=1e-3)
    result[40, 47] = 1.5
    assert np.abs(result - 1.5).max() < 3 * image[:20].std()
    assert result[30:51, 37:58].mean() == pytest.approx(1.5, abs=0.3)


def test_flat_stays_flat(zoo_model, rng):
    np.testing.assert_allclose(zoo_model.denoise(np.full((40, 40), 7)), 7, atol=1e-4)
    half = np.hstack([np.zeros((64, 96)), noisy(rng, np.full((64, 64), 100))])
    assert np.abs(zoo_model.denoise(half)[:, :64]).max() < 0.5
    sparse = (rng.random((128, 128)) < 0.01) * 100.0
    result = zoo_model.denoise(sparse)
    assert np.isfinite(result).all()
    assert np.median(np.abs(result)) < 2


def test_bright_points_leave_no_checkerboard(zoo_model, rng):
    image = noisy(rng, np.full((256, 256), 100), sigma=2)
    image[tuple(rng.integers(256, size=(2, 30)))] = 4000
    change = zoo_model.denoise(image) - image
    phases = change.reshape(32, 8, 32, 8).mean(axis=(0, 2))
    assert phases.std() < 0.15


@pytest.mark.parametrize("marker", [np.nan, np.inf, 3.4e38, -3.4e38])
def test_missing_pixels_stay_and_spread_nowhere(model, rng, grey, marker):
    frame = noisy(rng, grey[:128, 200:328])
    holed, holes = frame.copy(), np.zeros(frame.shape, bool)
    holes[5, 5] = holes[60:70, 30:50] = True
    holed[holes] = marker
    result = model.denoise(holed)
    np.testing.assert_array_equal(result[holes], holed[holes])
    assert np.abs(result - model.denoise(frame))[~holes].mean() < 1
    assert np.abs(result[~holes]).max() < 400


def test_an_image_with_no_measurement_comes_back(model):
    assert np.isnan(model.denoise(np.full((20, 20), np.nan))).all()


def test_stains_do_not_leak(model, rng, photo):
    stains = noisy(rng, photo[:96, 200:296])
    stains[..., 1] = 0
    result = model.denoise(stains, rgb=False)
    assert not result[..., 1].any()
    np.testing.assert_array_equal(result[..., 2], model.denoise(stains[..., 2]))


@pytest.mark.parametrize("rate", [0.3, 5, 500])
def test_counts_keep_their_mean(model, rng, rate):
    counts = rng.poisson(rate, (128, 128))
    assert model.denoise(counts).mean() == pytest.approx(counts.mean(), rel=0.02)


@pytest.mark.parametrize(
    ("image", "cause"),
    [
        (np.zeros(5), "must be"),
        (np.zeros((0, 5)), "empty"),
        (np.zeros((8, 64, 64)), "several frames"),
        (np.zeros((8, 8), complex), "real numbers"),
        ("scan.tif", "real numbers"),
        (np.broadcast_to(0, (10**5, 10**5)), "limit"),
    ],
)
def test_bad_images_name_the_cause(model, image, cause):
    with pytest.raises(opd_tf.InputError, match=cause):
        model.denoise(image)
