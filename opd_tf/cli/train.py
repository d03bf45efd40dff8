"""`opd-tf train`."""

import os
from argparse import Namespace
from contextlib import suppress

from opd_tf.cli.console import log, progress
from opd_tf.errors import InputError
from opd_tf.quiet import quiet
from opd_tf.zoo.registry import check_destination


def run(args: Namespace) -> None:
    """Train and save. A run that is interrupted resumes when the command is given again."""
    check_destination(args.output, args.overwrite)
    output = args.output.resolve()
    folder = args.checkpoints or output.with_name(output.name + ".checkpoints")
    if folder.resolve().is_relative_to(output):
        raise InputError(f"The checkpoints must lie outside the model folder {args.output}.")
    if missing := [path for path in args.inputs if not path.exists()]:
        raise InputError(f"{missing[0]} does not exist.")
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    with quiet():
        from opd_tf.training import checkpoint, train

    model = train(
        args.inputs,
        args.strategy,
        args.init,
        args.minutes,
        recipe=args.recipe,
        checkpoints=folder,
        name=output.parent.name if output.name.isdecimal() else output.name,
        axes=args.axes,
        progress=progress,
        steps=args.steps,
        seed=args.seed,
        motion=args.motion,
    )
    model.save(args.output, overwrite=args.overwrite)
    if not args.checkpoints:
        (folder / checkpoint.NAME).unlink()
        with suppress(OSError):
            folder.rmdir()
    log.info("Wrote the model %s. Pass that folder to --model.", args.output)
