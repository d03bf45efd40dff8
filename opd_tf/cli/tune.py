"""`opd-tf tune`."""

import logging
import os
from argparse import Namespace

from opd_tf.cli.console import log, print_table, progress
from opd_tf.errors import InputError
from opd_tf.quiet import quiet
from opd_tf.zoo.registry import check_destination

OPTIONS = ("minutes", "tuner", "use", "max_cost", "init", "recipe", "seed", "axes", "motion")


def run(args: Namespace) -> None:
    """Search and save. A search that is interrupted resumes when the command is given again."""
    check_destination(args.output, args.overwrite)
    output = args.output.resolve()
    folder = args.search or output.with_name(output.name + ".search")
    if folder.resolve().is_relative_to(output) or output.is_relative_to(folder.resolve()):
        raise InputError(f"The model {args.output} and the search folder must lie apart.")
    if missing := [path for path in args.inputs if not path.exists()]:
        raise InputError(f"{missing[0]} does not exist.")
    if holders := [path for path in args.inputs if folder.resolve().is_relative_to(path.resolve())]:
        raise InputError(f"The search folder must lie outside {holders[0]}, or it would be read.")
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    with quiet():
        from opd_tf.tuning import results, tune

    search = tune(
        args.inputs,
        folder=folder,
        name=output.parent.name if output.name.isdecimal() else output.name,
        progress=progress,
        **{name: value for name in OPTIONS if (value := getattr(args, name)) is not None},
    )
    if search is None:
        return
    search.model.save(args.output, overwrite=args.overwrite)
    if log.isEnabledFor(logging.INFO):
        print_table(search.table())
    log.info("With no network, the PSNR is %.2f dB.", search.plain)
    log.info("Wrote %s, %s and %s in %s.", results.TABLE, results.PLOT, results.RECIPE, folder)
    log.info("Wrote the model %s. Pass that folder to --model.", args.output)
