"""Parses the command line, and turns failures into one line."""

import argparse
import importlib
import logging
import signal
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import get_args

import opd_tf
from opd_tf.cli.console import printable, show_messages
from opd_tf.files.stack import AXES
from opd_tf.frames.registration import Motion

DTYPES = ("uint8", "int8", "uint16", "int16", "uint32", "int32", "float32", "float64")


def parser() -> argparse.ArgumentParser:
    """Every command and its options."""
    root = argparse.ArgumentParser(prog="opd-tf", description="Denoise images without clean data.")
    root.add_argument("--version", action="version", version=f"opd-tf {opd_tf.__version__}")
    commands = root.add_subparsers(dest="command", required=True)

    def command(name: str, summary: str, *options: str) -> argparse.ArgumentParser:
        """A subcommand with some of the options that several commands share."""
        sub = commands.add_parser(name, help=summary, description=summary)
        sub.add_argument(
            "-q", "--quiet", action="store_true", help="print only warnings and errors"
        )
        if "inputs" in options:
            sub.add_argument("inputs", nargs="+", type=Path, metavar="IN", help="files or folders")
            sub.add_argument("--axes", help=f"the input's axes, such as TYX: {AXES}")
            sub.add_argument("--motion", choices=get_args(Motion), help="how frames are aligned")
        if "model" in options:
            sub.add_argument(
                "--model", help="a zoo name or a model folder (default: chosen for you)"
            )
        if "overwrite" in options:
            sub.add_argument("--overwrite", action="store_true", help="replace an existing output")
        if "json" in options:
            sub.add_argument("--json", action="store_true", help="print JSON")
        return sub

    demo = command("demo", "Denoise a sample burst, and write a side-by-side picture.", "overwrite")
    demo.add_argument(
        "-o",
        "--output",
        type=Path,
        default=Path("opd-tf-demo.png"),
        help="the picture (default: opd-tf-demo.png)",
    )

    command("models", "List the pretrained models.")

    denoise = command(
        "denoise", "Fuse repeats, or denoise each frame.", "inputs", "model", "overwrite"
    )
    denoise.add_argument("-o", "--output", type=Path, required=True, help="a file or a folder")
    mode = denoise.add_mutually_exclusive_group()
    mode.add_argument("--fuse", action="store_true", help="fuse even frames that differ")
    mode.add_argument("--each", action="store_true", help="denoise every frame on its own")
    mode.add_argument("--window", type=int, metavar="N", help="denoise every frame from N frames")
    search = denoise.add_argument_group("with a patterns model")
    search.add_argument("--search-window", type=int, metavar="N", help="seek matches in NxN")
    search.add_argument("--stride", type=int, metavar="N", help="pixels between reference patches")
    search.add_argument(
        "--match-only", action="store_true", default=None, help="skip the regression network"
    )
    denoise.add_argument("--dtype", choices=DTYPES, help="the type to write (default: the input's)")
    denoise.add_argument(
        "--report",
        nargs="?",
        const=True,
        metavar="HTML",
        help="write a page of evidence (OUT.html)",
    )

    train = command("train", "Train a model on noisy repeats.", "inputs", "overwrite")
    train.add_argument("-o", "--output", type=Path, required=True, help="the model folder")
    train.add_argument(
        "--strategy",
        help="subset (default), random-coupling, alienation, noise2noise, bidirectional "
        "or noise2clean; for a patterns network also pairs, matching or regression",
    )
    train.add_argument("--init", help="a model to start from")
    train.add_argument("--minutes", type=float, help="time to train for (default: 5)")
    train.add_argument("--steps", type=int, help="steps to train for")
    train.add_argument("--seed", type=int, help="fixes every random choice")
    train.add_argument("--recipe", help="a built-in recipe, a TOML file or a checkpoint.npz")
    train.add_argument("--checkpoints", type=Path, help="a folder that keeps the run's state")

    train.add_argument(
        "--distribute",
        choices=("mirrored", "multi-worker"),
        help="share each batch among this machine's GPUs, or the workers in TF_CONFIG",
    )

    tune = command("tune", "Search for the best training settings.", "inputs", "overwrite")
    tune.add_argument("-o", "--output", type=Path, required=True, help="the model folder")
    tune.add_argument("--minutes", type=float, help="time for the whole search (default: 10)")
    tune.add_argument("--tuner", choices=("hyperband", "bayesian", "random"), help="how to search")
    tune.add_argument("--use", choices=("fuse", "single"), help="what is scored (default: fuse)")
    tune.add_argument(
        "--max-cost", type=float, metavar="N", help="the most multiply-adds a pixel for a network"
    )
    tune.add_argument("--init", help="a model to start from")
    tune.add_argument("--recipe", help="a built-in recipe or a TOML file to start from")
    tune.add_argument("--seed", type=int, help="fixes every random choice")
    tune.add_argument("--search", type=Path, help="the folder for trials and results (OUT.search)")

    export = command("export", "Write a model for another runtime, and check it.", "overwrite")
    export.add_argument("model", help="a zoo name or a model folder")
    export.add_argument("-o", "--output", type=Path, required=True, help="a file or a folder")
    export.add_argument(
        "--format", choices=("serving", "tflite", "onnx"), required=True, help="the runtime"
    )
    export.add_argument(
        "--precision", choices=("float32", "float16", "int8"), default="float32", help="for TFLite"
    )
    export.add_argument(
        "--calibrate", nargs="+", type=Path, metavar="IN", help="noisy images to calibrate int8 on"
    )
    export.add_argument("--axes", help=f"the axes of those images, such as TYX: {AXES}")
    export.add_argument("--name", help="what TF Serving calls the model (default: its own name)")
    export.add_argument(
        "--model-version", type=int, metavar="N", help="its version in TF Serving (default: 1)"
    )

    matches = command("matches", "Draw the matching scores around one patch.", "overwrite")
    matches.add_argument("input", type=Path, metavar="IN", help="a noisy image")
    matches.add_argument("-o", "--output", type=Path, required=True, help="a PNG, PDF or SVG file")
    matches.add_argument(
        "--at", type=int, nargs=2, required=True, metavar=("X", "Y"), help="the patch's centre"
    )
    matches.add_argument("--model", default="patterns", help="a patterns model")
    matches.add_argument(
        "--search-window", type=int, default=31, metavar="N", help="draw NxN (default: 31)"
    )
    matches.add_argument("--axes", help=f"the input's axes, such as TYX: {AXES}")

    command("inspect", "Report drift, noise, clipping and duplicate frames.", "inputs", "json")

    evaluate = command(
        "evaluate", "Score a model, with or without a reference.", "inputs", "model", "json"
    )
    evaluate.add_argument(
        "--reference", type=Path, help="a clean image, or a folder with one per input"
    )
    evaluate.add_argument("--data-range", type=float, help="the peak (default: the mean's range)")
    return root


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command. Returns 0, 1 for input that cannot be used, or 130 when interrupted."""
    args = parser().parse_args(argv)
    # Being terminated must clean up temporary files, as Ctrl-C does.
    usual = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with show_messages(logging.WARNING if args.quiet else logging.INFO):
            importlib.import_module(f"opd_tf.cli.{args.command}").run(args)
    except (opd_tf.InputError, OSError, MemoryError) as error:
        print(f"opd-tf: error: {printable(str(error) or 'out of memory')}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("opd-tf: interrupted", file=sys.stderr)
        return 130
    finally:
        signal.signal(signal.SIGTERM, usual)
    return 0
