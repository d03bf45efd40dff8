"""`opd-tf train`."""

import os
import shutil
from argparse import Namespace
from contextlib import suppress

from opd_tf.cli.console import log, progress
from opd_tf.errors import InputError
from opd_tf.quiet import quiet_tensorflow
from opd_tf.zoo.registry import check_destination

DISTRIBUTE = {"mirrored": "MirroredStrategy", "multi-worker": "MultiWorkerMirroredStrategy"}


def run(args: Namespace) -> None:
    """Train and save. A run that is interrupted resumes when the command is given again."""
    check_destination(args.output, args.overwrite)
    output = args.output.resolve()
    folder = args.checkpoints or output.with_name(output.name + ".checkpoints")
    if folder.resolve().is_relative_to(output):
        raise InputError(f"The checkpoints must lie outside the model folder {args.output}.")
    if missing := [path for path in args.inputs if not path.exists()]:
        raise InputError(f"{missing[0]} does not exist.")
    if args.distribute == "multi-worker" and "TF_CONFIG" not in os.environ:
        raise InputError("--distribute multi-worker needs TF_CONFIG, which lists the workers.")
    with quiet_tensorflow():
        import tensorflow as tf

        from opd_tf.training import board, checkpoint, train
        from opd_tf.training.cluster import Cluster

        distribute = args.distribute and getattr(tf.distribute, DISTRIBUTE[args.distribute])()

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
        distribute=distribute,
    )
    if not Cluster(distribute).is_chief:
        return
    model.save(args.output, overwrite=args.overwrite)
    if not args.checkpoints:
        for stage in (*folder.glob("stage-*"), folder):
            (stage / checkpoint.NAME).unlink(missing_ok=True)
            shutil.rmtree(stage / board.NAME, ignore_errors=True)
            with suppress(OSError):
                stage.rmdir()
    log.info("Wrote the model %s. Pass that folder to --model.", args.output)
