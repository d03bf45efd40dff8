"""`opd-tf demo`."""

from argparse import Namespace

import numpy as np
from PIL import Image, ImageDraw
from skimage import data

from opd_tf import InputError, load
from opd_tf.cli.console import log, print_table
from opd_tf.files.atomic import atomic_path
from opd_tf.metrics import psnr

FRAMES = 8
SIGMA = 40
CAPTION = 32


def run(args: Namespace) -> None:
    """Add noise to NASA's public-domain portrait of Eileen Collins, and take it out again."""
    if args.output.suffix.lower() not in (".png", ".jpg", ".webp"):
        raise InputError(f"The picture must be a .png, .jpg or .webp file. Received: {args.output}")
    with atomic_path(args.output, args.overwrite) as draft:
        clean, model = data.astronaut()[:320, 64:384], load("gaussian")
        frames = clean + np.random.default_rng(0).normal(0, SIGMA, (FRAMES, *clean.shape))
        results = {
            "one noisy frame": frames[0],
            "opd_tf, one frame": model.denoise(frames[0]),
            f"plain mean of {FRAMES}": frames.mean(axis=0),
            f"opd_tf, {FRAMES} frames": model.fuse(frames),
        }
        scores = [(name, f"{psnr(clean, image, 255):.2f} dB") for name, image in results.items()]
        strip = np.rint(np.hstack(list(results.values()))).clip(0, 255).astype(np.uint8)
        picture = Image.fromarray(np.pad(strip, ((CAPTION, 0), (0, 0), (0, 0))))
        for column, score in enumerate(scores):
            ImageDraw.Draw(picture).text(
                (column * clean.shape[1] + 8, 6), ": ".join(score), font_size=17
            )
        picture.save(draft)
    print_table([(f"Gaussian noise, sigma {SIGMA}", "PSNR (range 255)"), *scores])
    log.info("Wrote %s", args.output)
