"""Noise models. Each turns a clean `(H, W, C)` image in [0, 1] into `m` independent frames."""

from collections.abc import Callable

import cv2
import numpy as np
from numpy.random import Generator

from opd_tf.arrays import Array, blur

NoiseModel = Callable[[Generator, Array, int, float], Array]


def log_uniform(rng: Generator, low: float, high: float) -> float:
    """A number whose logarithm is uniform."""
    return float(low * (high / low) ** rng.random())


def _white(rng: Generator, clean: Array, m: int) -> Array:
    return rng.standard_normal((m, *clean.shape), np.float32)


def _spread(frames: Array, down: float, across: float) -> Array:
    """Blur each frame by the given standard deviations."""
    flat = [cv2.GaussianBlur(frame, (0, 0), across, sigmaY=down) for frame in frames]
    return np.reshape(flat, frames.shape)


def _bayer(image: Array) -> Array:
    """The channel that each pixel of an RGGB sensor sees, `(H, W, 1)`."""
    return (np.arange(image.shape[0])[:, None] % 2 + np.arange(image.shape[1]) % 2)[..., None]


def _demosaic(rng: Generator, mosaics: Array) -> Array:
    """Interpolate `(m, H, W, 1)` sensor values to RGB. OpenCV needs them as 16-bit integers."""
    method = int(rng.choice((cv2.COLOR_BayerRGGB2RGB, cv2.COLOR_BayerRGGB2RGB_EA)))
    levels = (mosaics * 30000 + 10000).clip(0, 65535).astype(np.uint16)
    return (np.array([cv2.cvtColor(one, method) for one in levels], np.float32) - 10000) / 30000


def gaussian(rng: Generator, clean: Array, m: int, sigma: float) -> Array:
    """White Gaussian noise. `sigma` is in 8-bit grey levels."""
    return clean + sigma / 255 * _white(rng, clean, m)


def poisson(rng: Generator, clean: Array, m: int, peak: float) -> Array:
    """`Poisson(peak * x) / peak`: shot noise with `peak` photons at white."""
    return rng.poisson(peak * clean.clip(0), (m, *clean.shape)).astype(np.float32) / peak


def poisson_gaussian(rng: Generator, clean: Array, m: int, peak: float) -> Array:
    """Shot noise, and read noise of 0.1 to 5 photons."""
    return poisson(rng, clean, m, peak) + log_uniform(rng, 0.1, 5) / peak * _white(rng, clean, m)


def detector(rng: Generator, clean: Array, m: int, peak: float) -> Array:
    """A photomultiplier or camera: photons of uneven gain that may smear along the scan."""
    frames = poisson(rng, clean, m, peak)
    if rng.random() < 0.6:
        excess = rng.uniform(0.2, 0.7) * np.sqrt(frames / peak) * _white(rng, clean, m)
        frames = (frames + excess).clip(0)
    if rng.random() < 0.4:
        across = rng.uniform(0.3, 0.8)
        frames = _spread(frames, across if rng.random() < 0.3 else 0.1, across)
    frames += log_uniform(rng, 0.02, 3) / peak * _white(rng, clean, m)
    if rng.random() < 0.5:
        frames = np.rint(frames.clip(0, 1) * 255) / 255
    return frames


def correlated(rng: Generator, clean: Array, m: int, sigma: float) -> Array:
    """Gaussian noise with a grain of up to two pixels, partly shared between channels."""
    noise = _white(rng, clean, m)
    noise += rng.uniform(0, 1.5) ** 2 * _white(rng, clean[..., :1], m)
    grain = log_uniform(rng, 0.35, 1.1)
    noise = _spread(noise, grain * rng.uniform(0.7, 1.3), grain)
    return clean + sigma / 255 / float(noise.std()) * noise


def rows(rng: Generator, clean: Array, m: int, sigma: float) -> Array:
    """White noise, and an offset for each row that changes from frame to frame."""
    offsets = rng.uniform(0.1, 0.7) * sigma / 255 * _white(rng, clean[:, :1], m)
    return gaussian(rng, clean, m, sigma) + offsets


def demosaicked(rng: Generator, clean: Array, m: int, peak: float) -> Array:
    """Shot noise on a colour sensor: interpolated, perhaps mixed to grey, and sharpened."""
    raw = np.broadcast_to(clean, (*clean.shape[:2], 3))
    raw = poisson_gaussian(rng, np.take_along_axis(raw, _bayer(clean), axis=2), m, peak)
    frames = _demosaic(rng, raw)
    if clean.shape[2] == 1:
        frames = frames @ rng.dirichlet((0.3, 0.5, 0.3)).astype(np.float32)[:, None]
    frames = _spread(frames, *[log_uniform(rng, 0.2, 0.8)] * 2)
    sharpening = max(0, rng.uniform(-1, 1.5))
    return frames + sharpening * (frames - _spread(frames, 1.2, 1.2))


def filtered(rng: Generator, clean: Array, m: int, peak: float) -> Array:
    """Shot noise behind a random 5x5 filter, as in a camera. Its spectrum may have gaps."""
    side = rng.uniform(0.1, 1.1)
    corner, far, knight = side * rng.uniform((-0.1, -0.3, -0.12), (0.9, 0.3, 0.12))
    quarter = np.array([[1, side, far], [side, corner, knight], [far, knight, 0]], np.float32)
    kernel = np.pad(quarter, (2, 0), "reflect")
    frames = [
        cv2.filter2D(frame, -1, kernel / np.maximum(kernel.sum(), 1)).reshape(clean.shape)
        for frame in poisson_gaussian(rng, clean, m, peak) - clean
    ]
    return clean + frames + rng.uniform(0, 0.2) * float(np.std(frames[0])) * _white(rng, clean, m)


def _speckle_field(rng: Generator, clean: Array, m: int, looks: float) -> Array:
    """Intensities of mean 1 from sums of complex Gaussian fields, with a grain of 1-2 pixels."""
    count = max(1, round(looks))
    parts = _white(rng, clean[..., :1], 2 * count * m)
    parts = _spread(parts, log_uniform(rng, 0.2, 1), log_uniform(rng, 0.2, 1))
    power = np.square(parts).reshape(m, 2 * count, *parts.shape[1:]).mean(axis=1)
    return power / power.mean()


def speckle(rng: Generator, clean: Array, m: int, looks: float) -> Array:
    """OCT speckle on a log scale that spans 40 dB. `looks` patterns are averaged in each frame."""
    decibels = 10 * np.log10(_speckle_field(rng, clean, m, looks) + 1e-3)
    return clean + (decibels - decibels.mean()) / 40


def linear_speckle(rng: Generator, clean: Array, m: int, looks: float) -> Array:
    """Speckle that multiplies the amplitude, as in linear-scale OCT and ultrasound."""
    amplitude = np.sqrt(_speckle_field(rng, clean, m, looks))
    return clean * amplitude / amplitude.mean()


def _jpeg(frame: Array, quality: int, sampling: int) -> Array:
    """Save as a JPEG and open again."""
    pixels = np.rint(frame[..., ::-1].clip(0, 1) * 255).astype(np.uint8)
    options = [cv2.IMWRITE_JPEG_QUALITY, quality, cv2.IMWRITE_JPEG_SAMPLING_FACTOR, sampling]
    opened = cv2.imdecode(cv2.imencode(".jpg", pixels, options)[1], cv2.IMREAD_UNCHANGED)
    return np.reshape(opened, frame.shape)[..., ::-1] / np.float32(255)  # type: ignore[arg-type]


def _compress(rng: Generator, frames: Array, lowest: int) -> Array:
    quality = int(rng.integers(lowest, 99))
    sampling = int(rng.choice((0x221111, 0x211111, 0x111111)))
    return np.stack([_jpeg(frame, quality, sampling) for frame in frames])


def compressed(rng: Generator, clean: Array, m: int, sigma: float) -> Array:
    """White noise, then JPEG compression."""
    return _compress(rng, gaussian(rng, clean, m, sigma), 60)


def camera(rng: Generator, clean: Array, m: int, peak: float) -> Array:
    """A colour camera: Bayer sensor, demosaicking, colour matrix, gamma, clean-up and JPEG."""
    height, width = clean.shape[:2]
    gains = np.array([rng.uniform(1.4, 2.4), 1, rng.uniform(1.3, 2.4)], np.float32)
    saturation = rng.uniform(1.1, 1.9)
    matrix = (saturation * np.eye(3) + (1 - saturation) / 3).astype(np.float32)
    light = np.broadcast_to(clean.clip(0), (height, width, 3)) ** 2.2 @ np.linalg.inv(matrix)
    colour = _bayer(clean)
    raw = np.take_along_axis(light, colour, axis=2)
    deviation = np.sqrt(
        raw * gains[colour] / peak + (rng.uniform(1, 4) * gains[colour] / peak) ** 2
    )
    linears = _demosaic(rng, raw + deviation * _white(rng, raw, m)) @ matrix
    chroma_blur, luma_blur = log_uniform(rng, 0.6, 3.5), rng.uniform(0.3, 1.3)
    luma_left, sharpening = rng.uniform(0.1, 1), rng.uniform(0, 1)
    frames = []
    for linear in linears:
        # A straight toe, as in sRGB, keeps the slope finite at black.
        rgb = np.minimum(12 * linear, linear.clip(0.004) ** (1 / 2.2))
        luma = rgb @ np.array([[0.3], [0.59], [0.11]], np.float32)
        soft = luma_left * luma + (1 - luma_left) * blur(luma, luma_blur)
        frames.append(blur(rgb - luma, chroma_blur) + soft + sharpening * (soft - blur(soft, 1.2)))
    developed = np.stack(frames).clip(0, 1)
    if rng.random() < 0.8:
        developed = _compress(rng, developed, 80)
    return developed if clean.shape[2] == 3 else developed.mean(axis=3, keepdims=True)


NOISE_MODELS: dict[str, NoiseModel] = {
    "gaussian": gaussian,
    "poisson": poisson,
    "poisson-gaussian": poisson_gaussian,
    "detector": detector,
    "correlated": correlated,
    "demosaicked": demosaicked,
    "filtered": filtered,
    "rows": rows,
    "speckle": speckle,
    "linear-speckle": linear_speckle,
    "compressed": compressed,
    "camera": camera,
}
