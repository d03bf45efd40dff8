"""Real noise from microscopes, cameras and a telescope, with the default settings."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from astropy.io import fits
from skimage.feature import peak_local_max
from skimage.measure import inertia_tensor_eigvals

import opd_tf
from opd_tf.arrays import Array, blur
from opd_tf.inference.estimate import estimate
from tools.benchmark.common import Figures, frames, images, score

STARS = 20
APERTURE, SKY = 6, (10, 16)


def general(data: Path) -> Figures:
    model = opd_tf.load()
    for folder, target in (("microscopy/fmd", "33.5"), ("camera", "37.5")):
        pairs = zip(
            images(data / folder / "reference"), images(data / folder / "noisy"), strict=True
        )
        scores = [score(reference, model.denoise(noisy)) for reference, noisy in pairs]
        yield f"{folder}, 1 frame, dB", float(np.mean(scores)), target


def photometry(image: Array, stars: Array) -> tuple[Array, Array]:
    """Each star's aperture flux above the sky around it, and the ratio of its two axes."""
    reach = SKY[1]
    radius = np.hypot(*np.ogrid[-reach : reach + 1, -reach : reach + 1])
    fluxes, roundness = [], []
    for y, x in stars:
        stamp = image[y - reach : y + reach + 1, x - reach : x + reach + 1].astype(float)
        star = (stamp - stamp[(radius >= SKY[0]) & (radius <= reach)].mean()) * (radius <= APERTURE)
        major, minor = inertia_tensor_eigvals((star - 0.25 * star.max()).clip(0))
        fluxes.append(star.sum())
        roundness.append((minor / major) ** 0.5)
    return np.array(fluxes), np.array(roundness)


def find_stars(mean: Array, count: int = STARS) -> Array:
    """The brightest compact sources."""
    compact = blur(mean, 1.5) - blur(mean, 6)
    return peak_local_max(compact, min_distance=10, num_peaks=count, exclude_border=60)


def m13(data: Path) -> Figures:
    """The command with no options, against the plain mean of the aligned frames."""
    folder = data / "astro/m13"
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch, "m13.fits")
        subprocess.run(
            [sys.executable, "-m", "opd_tf", "denoise", folder, "-o", out, "-q"], check=True
        )
        result, header = fits.getdata(out, header=True, memmap=False)
    burst = frames(folder)
    mean = np.nanmean(list(opd_tf.load().register(burst).apply(list(burst))), axis=0)[..., 0]
    stars = find_stars(mean)
    (ours, roundness), (plain, _) = photometry(result, stars), photometry(mean, stars)
    change = 100 * np.abs(ours / plain - 1)
    yield (
        f"flux of the {STARS} brightest stars, summed, % of the mean's",
        100 * ours.sum() / plain.sum(),
        "98 to 102",
    )
    yield "change in one star's flux, median, %", float(np.median(change)), "2"
    yield "change in one star's flux, worst, %", float(change.max()), "2"
    yield "minor over major axis, median", float(np.median(roundness)), ""
    original = fits.getheader(min(folder.glob("*.fits")))
    lost = [key for key in original if key != "HISTORY" and header.get(key) != original[key]]
    yield "header keys lost or changed", len(lost), "0"


def calcium(data: Path) -> Figures:
    """Adapt on 14 frames for a minute, and score on the other 6, which training never sees."""
    movie, zoo = frames(data / "microscopy/calcium.tif"), opd_tf.load("general")
    adapted, held_out = opd_tf.train([movie[:14]], init=zoo, minutes=1), movie[14:]
    for fused, label in ((False, "1 frame"), (True, "5 frames")):
        before, after = (estimate(model, held_out, 4095, fused=fused) for model in (zoo, adapted))
        yield f"{label}, plain, dB", before.input_psnr, ""
        yield f"{label}, general, dB", before.psnr, ""
        yield f"{label}, adapted, dB", after.psnr, "above both"
