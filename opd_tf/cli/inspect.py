"""`opd-tf inspect`."""

import json
from argparse import Namespace
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from opd_tf.arrays import Array
from opd_tf.cli.console import print_table, progress
from opd_tf.files import open_stack
from opd_tf.frames.inputs import channel_groups, channels_of
from opd_tf.frames.merge import Screened
from opd_tf.frames.missing import measured
from opd_tf.frames.noise import centre, find_copies, measure_noise, single_frame_sigma
from opd_tf.frames.registration import Motion, register

MEASURED_FRAMES = 8
CORRELATED = 0.2


def _levels(frames: Sequence[Array]) -> dict[str, Any]:
    """The range, and how many values pile up at its ends."""
    lows: Counter[float] = Counter()
    highs: Counter[float] = Counter()
    known = 0
    for frame in map(measured, frames):
        values = frame[~np.isnan(frame)]
        known += values.size
        for tally, end in ((lows, values.min()), (highs, values.max())) if values.size else ():
            tally[float(end)] += int(np.count_nonzero(values == end))
    low, high = min(lows, default=0.0), max(highs, default=0.0)
    return {
        "range": [low, high],
        "clipped_low": lows[low] / max(known, 1),
        "clipped_high": highs[high] / max(known, 1),
        "missing": 1 - known / (len(frames) * frames[0].size),
    }


def _repeats(frames: Sequence[Array], rgb: bool, motion: Motion) -> dict[str, Any]:
    copies = find_copies(frames)
    moves = register(frames, motion, progress)
    distinct = [index for index in range(len(frames)) if index not in copies][:MEASURED_FRAMES]
    agree, noises = True, []
    for group in channel_groups(frames[0].shape[2], rgb):
        screened = Screened(moves.apply(channels_of(frames, group)))
        agree &= screened.agree
        noise = measure_noise(np.stack([centre(screened.frame(index)) for index in distinct]))
        noises.append({**asdict(noise), "kinds": noise.kinds})
    return {
        "motion": moves.motion,
        "drift": moves.drift,
        "shifts": [move.shift for move in moves.transforms],
        "rotations": [move.rotation for move in moves.transforms],
        "one_scene": agree,
        "noise": noises,
        "duplicates": [[original, copy] for copy, original in copies.items()],
        "correlated_frames": any((n["between_frames"] or 0) > CORRELATED for n in noises),
    }


def _rows(facts: dict[str, Any]) -> list[tuple[str, str]]:
    rows = [
        ("Input", facts["path"]),
        ("Shape", f"{' x '.join(map(str, facts['shape']))} ({facts['axes']}), {facts['dtype']}"),
        ("Range", "{:g} to {:g}".format(*facts["range"])),
        (
            "Clipping",
            "{clipped_low:.2%} at the lowest value, {clipped_high:.2%} at the highest".format(
                **facts
            ),
        ),
        ("Missing", f"{facts['missing']:.2%}"),
    ]
    if facts["pixel_size"]:
        rows.append(("Pixel", "{:.4g} x {:.4g} um".format(*facts["pixel_size"])))
    for index, noise in enumerate(facts["noise"]):
        label = f"Noise, channel {index}" if len(facts["noise"]) > 1 else "Noise"
        rows.append((label, f"sigma {noise['sigma']:.3g}; {', '.join(noise['kinds'])}"))
    if facts["frames"] > 1:
        pairs = ", ".join(f"{copy} repeats {original}" for original, copy in facts["duplicates"])
        rows += [
            ("Drift", f"up to {facts['drift']:.1f} px (motion: {facts['motion']})"),
            ("One scene", "yes" if facts["one_scene"] else "no: use --each or --window N"),
            ("Duplicates", pairs or "none"),
            (
                "Correlated frames",
                "yes: neighbours share noise or slow change"
                if facts["correlated_frames"]
                else "no",
            ),
        ]
    return rows


def run(args: Namespace) -> None:
    """Describe a stack. Of several positions or depths over time, the first is measured."""
    stack = open_stack(args.inputs, args.axes)
    frames = stack.repeats(next(stack.places(without=stack.repeat_axis)))
    facts = {
        "path": str(stack.path),
        "shape": stack.data.shape,
        "axes": stack.axes,
        "dtype": stack.data.dtype.name,
        "pixel_size": stack.metadata.pixel_size,
        "frames": len(frames),
        **_levels(frames),
    }
    if len(frames) > 1:
        facts.update(_repeats(frames, stack.rgb, args.motion or "auto"))
    else:
        image = centre(frames[0])
        sigmas = [
            single_frame_sigma(image[..., g]) for g in channel_groups(image.shape[2], stack.rgb)
        ]
        facts["noise"] = [{"sigma": sigma, "kinds": ["assumed white"]} for sigma in sigmas]
    if args.json:
        print(json.dumps(facts, indent=2))
    else:
        print_table(_rows(facts))
