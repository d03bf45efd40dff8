"""The losses and strategies, held against the paper's equations."""

from itertools import combinations, permutations

import keras
import numpy as np
import pytest
import tensorflow as tf
from skimage import metrics as skimage_metrics

import opd_tf
from opd_tf import losses, training
from opd_tf.networks import build_network
from tests.helpers import noisy


def squared(a, b):
    return np.mean((a - b) ** 2)


def written_out(frames, outputs):
    """The two terms of Eq. 11."""
    m, x, y = frames.shape[1], frames.swapaxes(0, 1), outputs.swapaxes(0, 1)
    mse = sum(squared(y[j], x[k]) for j, k in permutations(range(m), 2)) / (m * (m - 1))
    return mse, sum(squared(y[j], y[k]) for j, k in combinations(range(m), 2)) / m**2


@pytest.mark.parametrize("m", [2, 3, 8])
def test_alienation_loss_is_equations_10_and_11(rng, m):
    frames, outputs = rng.random((2, 3, m, 5, 4, 2))
    mse, msa = written_out(frames, outputs)
    assert float(opd_tf.losses.alienation_loss(frames, outputs)) == pytest.approx(mse - msa, 1e-5)
    assert float(losses.alienation_loss(frames, outputs, -1)) == pytest.approx(mse + msa, 1e-5)


def test_equation_7_equals_equation_8(rng):
    outputs, clean = (
        rng.random((2, 6, 5, 4, 1), np.float32),
        rng.random((2, 1, 5, 4, 1), np.float32),
    )
    split = losses.mean_squared_error(clean, outputs) - losses.mean_square_alienation(outputs)
    assert float(split) == pytest.approx(squared(outputs.mean(axis=1, keepdims=True), clean), 1e-5)


def test_alienation_needs_two_frames():
    with pytest.raises(ValueError, match="m >= 2"):
        losses.alienation_loss(np.zeros((1, 1, 4, 4, 1)), np.zeros((1, 1, 4, 4, 1)))


def couplings(kind, m, steps=60, **settings):
    """Which frames each step takes as inputs and as targets. Frame j lights channel j."""
    seen = []

    class Spy(kind):
        def supervise(self, inputs, targets):
            seen.append([np.asarray(x)[0, :, 0, 0] for x in (inputs, targets)])
            self.optimizer.iterations.assign_add(1)

    spy = Spy(keras.layers.Identity(), **settings)
    spy.compile(optimizer="sgd")
    for _ in range(steps):
        spy.train_step(tf.reshape(tf.eye(m), (1, m, 1, 1, m)))
    return seen


def pairs(step):
    return list(zip(*(side.argmax(axis=1).tolist() for side in step), strict=True))


@pytest.mark.parametrize("m", [4, 5])
def test_random_coupling_pairs_random_halves(m):
    steps = [pairs(step) for step in couplings(training.RandomCoupling, m, 150)]
    assert all(len({frame for pair in step for frame in pair}) == 4 for step in steps)
    assert {pair for step in steps for pair in step} == set(permutations(range(m), 2))


def test_subset_coupling_splits_a_burst_into_two_means():
    sizes = set()
    for (inputs,), (targets,) in couplings(training.SubsetCoupling, 5):
        size = np.count_nonzero(inputs)
        np.testing.assert_allclose(inputs, (inputs > 0) / size, rtol=1e-6)
        np.testing.assert_allclose(targets, (inputs == 0) / (5 - size), rtol=1e-6)
        sizes.add(size)
    assert sizes == {1, 2, 3, 4}


def test_baselines_keep_their_pairs():
    assert {tuple(pairs(s)) for s in couplings(training.Noise2Noise, 5, 5)} == {((0, 1), (2, 3))}
    swaps = [pairs(step) == [(1, 0)] for step in couplings(training.Noise2Noise, 2, 200, swap=0.25)]
    assert np.mean(swaps) == pytest.approx(0.25, abs=0.08)
    assert pairs(couplings(training.Bidirectional, 4, 1)[0]) == [(0, 1), (2, 3), (1, 0), (3, 2)]
    inputs, targets = couplings(training.Noise2Clean, 4, 1)[0]
    np.testing.assert_array_equal(inputs, np.eye(4))
    np.testing.assert_array_equal(targets, [[0.25] * 4])


@pytest.mark.parametrize(
    "name", sorted({*training.STRATEGIES} - {"pairs", "matching", "regression"})
)
def test_plain_fit_trains_any_keras_network(rng, grey, name):
    keras.utils.set_random_seed(0)
    clean = np.stack([grey[y : y + 32, 20:52, None] for y in range(0, 480, 30)]) / 255 - 0.5
    frames = noisy(rng, clean, 4, sigma=0.3).swapaxes(0, 1)
    strategy = training.STRATEGIES[name](
        keras.Sequential([keras.layers.Conv2D(1, 3, padding="same")])
    )
    strategy.compile(optimizer=keras.optimizers.Adam(0.03))
    stop = keras.callbacks.EarlyStopping("val_gain", mode="max", patience=20)
    history = strategy.fit(
        frames, validation_data=(frames,), batch_size=2, epochs=10, callbacks=[stop], verbose=0
    ).history
    fused = strategy.predict(frames[:, 1:], verbose=0)
    assert history["val_fused_psnr"][-1] == pytest.approx(
        opd_tf.metrics.psnr(clean, fused, 1), abs=0.7
    )
    assert abs(history["val_gain"][-1]) < 1e-3 if name == "mean" else history["val_gain"][-1] > 1.5


def test_noise2clean_takes_true_references(rng):
    frames, clean = rng.random((2, 3, 8, 8, 1), np.float32), rng.random((2, 8, 8, 1), np.float32)
    strategy = training.Noise2Clean(
        keras.Sequential([keras.layers.Conv2D(1, 1, kernel_initializer="ones")])
    )
    strategy.compile(optimizer="sgd")
    loss = strategy.fit(frames, clean, verbose=0).history["loss"][0]
    assert loss == pytest.approx(squared(frames, clean[:, None]), 1e-5)


def test_muon_gives_a_kernel_an_orthogonal_step(rng):
    kernel = keras.Variable(np.zeros((3, 3, 8, 16), "f4"))
    gradient = rng.normal(size=kernel.shape) * np.geomspace(1, 20, 16) * 1e6
    training.Muon(1.0).apply([tf.constant(gradient, "float32")], [kernel])
    singular = np.linalg.svd(kernel.numpy().reshape(72, 16), compute_uv=False)
    assert singular.max() / singular.min() < 2
    assert np.sum(kernel.numpy() * gradient) < 0


@pytest.mark.parametrize("size", [0, 1e-38, 1e-30, 1e-23, 5e-20, 1e25])
def test_muon_stays_finite_at_any_size_of_gradient(size):
    kernel = keras.Variable(np.zeros((64, 64), "f4"))
    training.Muon(1.0).apply([tf.fill(kernel.shape, np.float32(size))], [kernel])
    assert np.abs(kernel.numpy()).max() < 1


def test_the_papers_unet_has_its_size_and_takes_any_shape():
    network = build_network("unet")
    assert network.count_params() == pytest.approx(14.8e6, rel=0.01)
    assert network(np.zeros((1, 37, 5, 1), "f4")).shape == (1, 37, 5, 1)


@pytest.mark.parametrize("channels", [0, slice(None)])
def test_metrics_agree_with_scikit_image(rng, photo, channels):
    clean = photo[:64, :80, channels].astype(np.uint8)
    image = noisy(rng, clean).clip(0, 255).astype(np.uint8)
    axis = 2 if clean.ndim == 3 else None
    ours, theirs = opd_tf.metrics, skimage_metrics
    assert ours.psnr(clean, image, 255) == pytest.approx(
        theirs.peak_signal_noise_ratio(clean, image)
    )
    assert ours.ssim(clean, image, 255) == pytest.approx(
        theirs.structural_similarity(clean, image, channel_axis=axis)
    )
    assert ours.rmse(clean, image) ** 2 == pytest.approx(theirs.mean_squared_error(clean, image))
