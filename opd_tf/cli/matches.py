"""`opd-tf matches`: the scores around one patch, as in Fig. 4 of the recurring-patterns paper."""

from argparse import Namespace
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from opd_tf import InputError, load
from opd_tf.arrays import Array
from opd_tf.cli.console import log
from opd_tf.files import open_stack
from opd_tf.files.atomic import atomic_path
from opd_tf.frames.missing import filled, measured

REACH = 96


def _panels(scores: Array) -> dict[str, Array]:
    """Scores averaged over all groups, over each scale's, and over each orientation's."""
    details = scores[..., :27].reshape(*scores.shape[:2], 3, 3, 3).mean(axis=4)
    by_scale = zip(("fine", "middle", "coarse"), np.moveaxis(details.mean(3), 2, 0), strict=True)
    sides = ("horizontal", "vertical", "diagonal")
    by_orientation = zip(sides, np.moveaxis(details.mean(2), 2, 0), strict=True)
    return {
        "all groups": scores.mean(axis=2),
        **{f"{name} scale": panel for name, panel in by_scale},
        "scaling": scores[..., 27:].mean(axis=2),
        **dict(by_orientation),
    }


def _draw(image: Array, scores: Array, patch: tuple[int, int], first: tuple[int, int]) -> Figure:
    figure = Figure(figsize=(9, 8.4), layout="constrained")
    photo, *others = figure.subplots(3, 3).ravel()
    shown = image[first[0] :, first[1] :][: len(scores) + 7, : len(scores) + 7]
    low, high = np.quantile(shown, (0.01, 0.99))
    photo.imshow(((shown - low) / (high - low or 1)).clip(0, 1), cmap="gray")
    y, x = np.subtract(patch, first)
    photo.add_patch(Rectangle((x - 0.5, y - 0.5), 8, 8, fill=False, color="cyan"))
    photo.set(title="search window", xticks=[], yticks=[])
    for axes, (title, panel) in zip(others, _panels(scores).items(), strict=True):
        picture = axes.imshow(panel, vmin=0, vmax=1)
        axes.plot(x, y, "r+")
        axes.set(title=title, xticks=[], yticks=[])
    figure.colorbar(picture, ax=[photo, *others], label="mean score", shrink=0.6)
    return figure


def run(args: Namespace) -> None:
    """Draw the first frame's scores. Of several stains, the first is used."""
    if args.output.suffix.lower() not in (".png", ".pdf", ".svg"):
        raise InputError(f"The picture must be a .png, .pdf or .svg file. Received: {args.output}")
    stack, (x, y) = open_stack([args.input], args.axes), args.at
    image = stack.repeats(next(iter(stack.places(without=stack.repeat_axis))))[0]
    if not (0 <= y < image.shape[0] and 0 <= x < image.shape[1]):
        size = f"{image.shape[1]} wide and {image.shape[0]} high"
        raise InputError(f"--at must lie in the image, which is {size}. Received: {x} {y}")
    top, left = max(0, y - REACH), max(0, x - REACH)
    near = image[top : y + REACH, left : x + REACH, : 3 if stack.rgb else 1]
    with atomic_path(args.output, args.overwrite) as draft:
        network: Any = load(args.model, window=args.search_window, stride=1, block=1).network
        _draw(*network.scores_around(filled(measured(near)), y - top, x - left)).savefig(draft)
    log.info("Wrote %s", args.output)
