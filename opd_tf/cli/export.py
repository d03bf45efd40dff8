"""`opd-tf export`."""

import os
from argparse import Namespace

from opd_tf import load
from opd_tf.cli.console import log
from opd_tf.quiet import quiet


def run(args: Namespace) -> None:
    """Export, and print the difference from Python, the size and the speed."""
    model = load(args.model)
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    with quiet():
        _ = model.network  # TensorFlow is noisy as it starts.
    report = model.export(
        args.output,
        args.format,
        overwrite=args.overwrite,
        precision=args.precision,
        calibrate=args.calibrate,
        axes=args.axes,
        name=args.name,
        version=args.model_version,
    )
    for line in report.lines():
        log.info("%s", line)
    if model.card.terms:
        log.info("The model's terms hold for this copy too: %s", model.card.terms)
