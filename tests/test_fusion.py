import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import opd_tf
from opd_tf.frames.consensus import median
from opd_tf.inference.flux import find_sources
from opd_tf.training.noise import NOISE_MODELS
from tests.helpers import as_bytes, noisy, psnr, star_field, views


@given(
    st.integers(1, 5),
    st.integers(1, 45),
    st.integers(1, 45),
    st.sampled_from([(), (1,), (2,), (3,)]),
    st.sampled_from(["u1", "i2", "f8"]),
)
def test_any_burst_gives_one_finite_image(model, m, height, width, channels, dtype):
    frames = np.random.default_rng(0).integers(0, 100, (m, height, width, *channels)).astype(dtype)
    result = model.fuse(frames)
    assert (result.shape, result.dtype) == (frames.shape[1:], np.float32)
    assert np.isfinite(result).all()


@given(st.integers(1, 9))
def test_the_median_leaves_nan_out(m):
    rng = np.random.default_rng(m)
    frames = rng.random((m, 9, 9, 1), np.float32)
    np.testing.assert_allclose(median(list(frames)), np.median(frames, axis=0), rtol=1e-6)
    frames[1:][rng.random(frames[1:].shape) < 0.5] = np.nan
    low, high = (np.nanquantile(frames, 0.5, 0, method=side) for side in ("lower", "higher"))
    assert ((low <= median(list(frames))) & (median(list(frames)) <= high)).all()


def test_fusion_beats_the_mean_and_knows_by_how_much(model, rng, photo):
    clean = photo[:256, 100:356]
    frames = noisy(rng, clean, 8)
    fusion = model.fusion(frames)
    gain = psnr(clean, fusion.image) - psnr(clean, frames.mean(axis=0))
    assert gain > 6
    assert fusion.gain == pytest.approx(gain, abs=0.5)
    np.testing.assert_allclose(fusion.mean, frames.mean(axis=0), atol=1e-3)


@pytest.mark.parametrize(
    "noise", [("gaussian", 10), ("poisson", 30), ("correlated", 10), ("speckle", 4)]
)
@pytest.mark.parametrize("m", [2, 8])
def test_static_grain_is_never_worse_than_the_mean(zoo_model, rng, noise, m):
    clean = rng.normal(0.5, 0.12, (128, 128, 1)).clip(0).astype(np.float32)
    frames = 255 * NOISE_MODELS[noise[0]](rng, clean, m, noise[1])
    assert psnr(255 * clean, zoo_model.fuse(frames)) > psnr(255 * clean, frames.mean(axis=0)) - 0.1


@pytest.mark.parametrize(("gain", "offset"), [(1e-22, 0), (1e20, 0), (3, 30000)])
def test_gain_and_offset_pass_through(model, rng, grey, gain, offset):
    frames = noisy(rng, views(grey, [(0, 0), (3, 1), (-4, 2), (0, 5)]))
    result = (model.fuse(frames * gain + offset) - offset) / gain
    assert np.abs(result - model.fuse(frames)).mean() < 0.05


def test_shake_and_a_passing_object_cost_little(model, rng, photo):
    shifts = [(0, 0), *rng.integers(-15, 16, (7, 2))]
    frames = views(photo, shifts, 320, origin=60)
    clean = frames[0].copy()
    for index, frame in enumerate(frames):
        frame[140:180, 40 * index : 40 * index + 40] = (20, 220, 40)
    still = psnr(clean, model.fuse(noisy(rng, clean, 8)))
    assert psnr(clean, model.fuse(noisy(rng, frames))) > still - 0.6


@pytest.mark.parametrize("index", [0, 5])
@pytest.mark.parametrize("size", [1, 5])
def test_a_spot_in_one_frame_is_left_out_and_reported(model, rng, index, size):
    frames = noisy(rng, np.full((64, 64), 100), 8, sigma=5)
    frames[index, 30 : 30 + size, 30 : 30 + size] = 3000
    fusion = model.fusion(frames)
    assert np.abs(fusion.image - 100).max() < 6
    assert fusion.rejected[30, 30] == 1
    assert np.argmax(fusion.rejected_shares) == index


@pytest.mark.parametrize("index", [0, 3])
def test_a_blink_is_left_out(model, rng, grey, index):
    clean = grey[100:260, 150:310]
    frames = noisy(rng, clean, 8, sigma=10)
    usual = psnr(clean, model.fuse(frames))
    frames[index] = noisy(rng, 0 * clean, sigma=10)
    assert psnr(clean, model.fuse(frames)) > usual - 1


@pytest.mark.parametrize("rate", [0.02, 0.3])
def test_single_photons_are_not_outliers(model, rng, rate):
    frames = rng.poisson(rate, (8, 128, 128)).astype(np.uint16)
    assert model.fuse(frames).mean() == pytest.approx(frames.mean(), rel=0.02)


def test_stars_keep_their_flux_when_the_seeing_changes(model, rng):
    sky = star_field(rng, 256, 25)
    frames = rng.poisson([cv2.GaussianBlur(sky, (0, 0), s) for s in (0.3, 1, 0.6, 1.3, 0.1, 0.8)])
    result, mean = model.fuse(frames), frames.mean(axis=0)
    count, stars = cv2.connectedComponents(cv2.dilate((sky > 130).astype("u1"), np.ones((7, 7))))
    for star in range(1, count):
        inside = stars == star
        flux, shot_noise = (mean[inside] - 100).sum(), (mean[inside].sum() / len(frames)) ** 0.5
        assert (result[inside] - 100).sum() == pytest.approx(flux, rel=0.02, abs=shot_noise)


def test_faint_stars_keep_their_flux(model, rng):
    y, x = np.mgrid[:320, :320]
    radius = np.hypot(y % 64 - 31, x % 64 - 32)
    frames = noisy(rng, 12 * np.exp(-(radius**2) / 18), 5, sigma=20)
    aperture, sky = radius <= 7, (radius > 11) & (radius < 17)
    ours, plain = (i[aperture].mean() - i[sky].mean() for i in (model.fuse(frames), frames.mean(0)))
    assert ours == pytest.approx(plain, rel=0.02)


def test_bumps_on_layers_are_not_taken_for_stars(rng):
    y, x = np.mgrid[:256, :256]
    layer = 40 * np.exp(-((y - 100) ** 2) / 18) * (1 + 0.2 * np.sin(x / 5))
    mean, probe = (noisy(rng, image, sigma=5)[..., None] for image in (layer, 0 * layer))
    assert not len(find_sources(mean, probe))


def test_clipping_is_undone_but_zero_counts_are_not(model, rng):
    clean = np.tile(np.linspace(-80, 335, 256).clip(0, 255), (256, 1))
    result = model.fuse(as_bytes(noisy(rng, clean, 8)))
    assert np.abs((result - clean)[:, clean[0] % 255 == 0]).mean() < 2.5
    assert not model.fusion(rng.poisson(clean / 8, (8, 256, 256))).unclipped.any()


def test_missing_pixels_stay_only_where_no_frame_has_them(model, rng, grey):
    frames = noisy(rng, grey[100:196, 200:296], 4)
    frames[:, 10, 10], frames[:, 20, 20], frames[0, 50:60, 50:60] = np.nan, 3.4e38, np.nan
    result = model.fuse(frames)
    assert np.isnan(result[10, 10])
    assert result[20, 20] == np.float32(3.4e38)
    assert (np.abs(result) < 400).sum() == result.size - 2


def test_noiseless_frames_come_back_unchanged(model, grey):
    for image in (grey[:64, 200:264], np.zeros((40, 40))):
        np.testing.assert_allclose(model.fuse([image] * 3), image, atol=1e-3)


def moving_cells(rng, m=8):
    y, x = np.mgrid[:128, :128]
    starts, speeds = rng.uniform(20, 108, (6, 2)), rng.uniform(-3, 3, (6, 2))
    spots = [[np.hypot(y - a, x - b) < 6 for a, b in starts + t * speeds] for t in range(m)]
    return 20 + 150 * np.any(spots, axis=1).astype(np.float32)


@pytest.mark.parametrize("kind", ["unrelated", "cells", "depths"])
def test_frames_of_different_scenes_are_refused(model, rng, grey, photo, kind):
    z, y, x = np.ogrid[-4:4, :128, :128]
    frames = {
        "unrelated": np.stack(
            [grey[100:228, 200:328], photo[:128, 160:288, 0], photo[300:428, :128, 1]]
        ),
        "cells": moving_cells(rng),
        "depths": 200.0 * (np.hypot(np.hypot(y - 64, x - 64), 11 * z) < 50),
    }[kind]
    frames = noisy(rng, frames, sigma=10)
    with pytest.raises(opd_tf.NotOneScene, match=r"--each.*--window"):
        model.fuse(frames)
    assert np.isfinite(model.fuse(frames, insist=True)).all()


def test_a_window_gains_from_neighbours_and_keeps_what_moves(model, rng, grey):
    movie = 0.5 * grey[100:228, 200:328] + 0.6 * moving_cells(rng)
    movie[3, 10:16, 10:16] += 100
    frames = noisy(rng, movie, sigma=15)
    result = model.window(frames, 5)
    assert len(result) == 8
    assert psnr(movie[3], result[3]) > psnr(movie[3], model.denoise(frames[3])) + 1
    assert np.abs(result[3] - movie[3])[11:15, 11:15].mean() < 15


def test_the_default_picks_the_model_that_scores_best(model, rng, photo):
    clean = photo[:192, 150:342] / 255
    for noise, level in (("gaussian", 25), ("correlated", 20)):
        frames = 255 * NOISE_MODELS[noise](rng, clean, 4, level)
        scores = {
            name: psnr(255 * clean, opd_tf.load(name).fuse(frames))
            for name in ("general", "gaussian", "poisson")
        }
        assert scores[model.fusion(frames).models[0]] > max(scores.values()) - 0.15
    assert opd_tf.load("general").fusion(noisy(rng, photo[:96, :96], 4)).models == ["general"]


@pytest.mark.parametrize("fused", [False, True])
def test_estimated_psnr_is_close_to_the_truth(model, rng, photo, fused):
    clean = photo[:384, 64:448]
    frames = noisy(rng, clean, 6)
    truth = psnr(clean, model.fuse(frames[: 5 if fused else 1]))
    assert opd_tf.estimate_psnr(model, frames, 255, fused=fused) == pytest.approx(truth, abs=0.3)


def test_the_default_range_is_that_of_the_mean(model, rng, grey):
    frames = noisy(rng, grey[100:228, 200:328], 4)
    peak = float(np.ptp(frames.mean(axis=0)))
    assert opd_tf.estimate_psnr(model, frames) == pytest.approx(
        opd_tf.estimate_psnr(model, frames, peak), abs=0.01
    )


def test_bad_bursts_name_the_cause(model, grey):
    image = grey[:40, 200:240]
    for frames, cause in (
        ([], "m >= 1"),
        (image, "Received"),
        (np.dstack([image] * 3), "one colour image"),
        ([image, image[1:]], "Frame 1"),
    ):
        with pytest.raises(opd_tf.InputError, match=cause):
            model.fuse(frames)
    for frames, cause in (([image], "at least 2"), ([image] * 3, "copies")):
        with pytest.raises(opd_tf.InputError, match=cause):
            opd_tf.estimate_psnr(model, frames)
