"""`opd-tf evaluate`."""

import json
from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np

from opd_tf import InputError, Model, load
from opd_tf.cli.console import print_table, progress
from opd_tf.files import Stack, open_stack, read_image
from opd_tf.files.reader import expand
from opd_tf.frames.missing import measured
from opd_tf.inference.estimate import check_range, estimate
from opd_tf.metrics import psnr, rmse, ssim

Scores = dict[str, dict[str, float]]

FORMATS = {"psnr": "{:.2f}", "ssim": "{:.4f}", "rmse": "{:.4g}"}


def _against(model: Model, stack: Stack, path: Path, args: Namespace) -> tuple[float, Scores]:
    frames, reference = stack.repeats(next(stack.places(stack.repeat_axis))), read_image(path)
    if reference.shape != frames[0].shape:
        raise InputError(f"{stack.path} is {frames[0].shape} but {path} is {reference.shape}.")
    mean = frames[0]
    images = {"input": mean, "denoised": model.denoise(mean, rgb=stack.rgb)}
    if len(frames) > 1:
        fusion = model.fusion(frames, rgb=stack.rgb, motion=args.motion, progress=progress)
        images.update(mean=(mean := fusion.mean), fused=fusion.image)
    if any(np.isnan(measured(image)).any() for image in (reference, frames[0])):
        raise InputError(f"{stack.path} or {path} has missing pixels, so they cannot be compared.")
    peak = check_range(args.data_range or float(np.ptp(measured(mean))))
    return peak, {
        name: {
            "psnr": psnr(reference, image, peak),
            "ssim": ssim(reference, image, peak),
            "rmse": rmse(reference, image),
        }
        for name, image in images.items()
    }


def _estimated(model: Model, stack: Stack, args: Namespace) -> tuple[float, Scores]:
    frames = stack.repeats(next(stack.places(stack.repeat_axis)))
    if len(frames) < 2:
        raise InputError(f"{stack.path} has one frame. Give repeats, or a --reference.")
    scores, peak = {}, args.data_range
    for fused, names in ((False, ("input", "denoised")), (True, ("mean", "fused")))[
        : len(frames) - 1
    ]:
        found = estimate(model, frames, peak, fused=fused, rgb=stack.rgb, motion=args.motion)
        scores.update({names[0]: {"psnr": found.input_psnr}, names[1]: {"psnr": found.psnr}})
        peak = found.data_range
    return peak, scores


def _scenes(args: Namespace) -> list[tuple[list[Path], Path | None]]:
    """One stack, or with a folder of references, each input file and its namesake there."""
    if not (args.reference and args.reference.is_dir()):
        return [(args.inputs, args.reference)]
    references = {path.stem: path for path in expand([args.reference])}
    files = expand(args.inputs)
    if orphans := [file for file in files if file.stem not in references]:
        raise InputError(f"{args.reference} has no image named like {orphans[0].name}.")
    return [([file], references[file.stem]) for file in files]


def run(args: Namespace) -> None:
    """Score the input, the plain mean and the model. Of several positions, the first is scored."""
    if args.data_range is not None:
        check_range(args.data_range)
    model = load(args.model)
    results: list[dict[str, Any]] = []
    for inputs, reference in _scenes(args):
        stack = open_stack(inputs, args.axes)
        peak, scores = (
            _against(model, stack, reference, args) if reference else _estimated(model, stack, args)
        )
        count = stack.outer.get(stack.repeat_axis, 1)
        facts = {"path": str(stack.path), "frames": count, "estimated": not reference}
        results.append({**facts, "data_range": peak, "scores": scores})
    if args.json:
        print(json.dumps(results, indent=2).replace(": Infinity", ": null"))
        return
    for result in results:
        fused = result["frames"] - result["estimated"]
        labels = {
            "input": "one frame",
            "denoised": "one frame, denoised",
            "mean": f"aligned mean of {fused}",
            "fused": f"fusion of {fused}",
        }
        method = "estimated on held-out frames" if result["estimated"] else "against the reference"
        print_table([(f"{result['path']}: {method}, data range {result['data_range']:.6g}",)])
        rows = [
            [labels[name], *(FORMATS[key].format(value) for key, value in scores.items())]
            for name, scores in result["scores"].items()
        ]
        print_table([["", "PSNR, dB", "SSIM", "RMSE"][: len(rows[0])], *rows])
