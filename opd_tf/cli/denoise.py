"""`opd-tf denoise`: which inputs go to which outputs, and writing them safely."""

from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from opd_tf import InputError, Model, load
from opd_tf.cli import report
from opd_tf.cli.console import log, progress
from opd_tf.cli.job import Job
from opd_tf.files import Stack, open_file, open_stack, write_stack
from opd_tf.files.atomic import atomic_path, check_free
from opd_tf.files.formats import require_format
from opd_tf.files.reader import expand


def _name(file: Path) -> str:
    """A result's name. A format that is only read gives a TIFF, or plain FITS."""
    kind = require_format(file)
    if kind.writable:
        return file.name
    stem = file.stem if file.name.lower().endswith(kind.suffixes) else file.name
    return stem.removesuffix(".fits") + (".fits" if kind.module == "fits" else ".tif")


def _names(files: list[Path], folder: Path) -> list[Path]:
    """Each file's namesake in the folder."""
    paths = [folder / _name(file) for file in files]
    name, count = Counter(path.name.lower() for path in paths).most_common(1)[0]
    if count > 1:
        raise InputError(f"{count} inputs would all be written to {folder / name}. Rename them.")
    return paths


def _tasks(args: Namespace) -> list[tuple[list[Path], list[Path]]]:
    """The inputs that form each stack, and the file, or the file for each frame, that it gives."""
    output, files = args.output, expand(args.inputs)
    if not output.is_dir() and output.suffix:
        return [(args.inputs, [output])]
    stacks = [open_file(file, args.axes) for file in files]
    names = _names(files, output)
    if args.each or len(files) == 1 or any(stack.repeat_axis for stack in stacks):
        return [([file], [name]) for file, name in zip(files, names, strict=True)]
    if args.window is None:
        raise InputError(
            f"Fusing {len(files)} frames gives one image, but the output {output} is a folder. "
            "Name a file, or use --each or --window N for one result per frame."
        )
    return [(args.inputs, names)]


def _parts(result: Stack, inputs: list[Path], count: int, axes: str | None) -> Iterator[Stack]:
    """The result whole, or split back into its files, each with its own metadata."""
    if count == 1:
        return iter([result])
    files = enumerate(expand(inputs))
    return (replace(open_file(file, axes), data=result.data[n,]) for n, file in files)


def _run_task(
    model: Model, inputs: list[Path], outputs: list[Path], page: Path | None, args: Namespace
) -> None:
    job = Job(model, open_stack(inputs, args.axes), outputs, args)
    result = job.run()
    with ExitStack() as drafts:
        for part, path in zip(
            _parts(result, inputs, len(outputs), args.axes), outputs, strict=True
        ):
            write_stack(part, drafts.enter_context(atomic_path(path, args.overwrite)), job.dtype)
        if page:
            draft = drafts.enter_context(atomic_path(page, args.overwrite))
            draft.write_text(
                report.render(job.stack.path.name, job.summary, job.example), "utf-8", "replace"
            )
    log.info("%s", job.summary)
    where = outputs[0] if len(outputs) == 1 else f"{len(outputs)} files in {args.output}"
    log.info("Wrote %s as %s%s.", where, job.dtype.name, f", and {page}" if page else "")


def run(args: Namespace) -> None:
    """Denoise every input. Everything that can be checked is checked before any work is done."""
    tasks, page = _tasks(args), None
    if args.report:
        if len(tasks) > 1:
            raise InputError(f"--report describes one stack, but there are {len(tasks)}.")
        page = (
            args.output.absolute().with_suffix(".html")
            if args.report is True
            else Path(args.report)
        )
        if page.suffix.lower() not in (".html", ".htm"):
            raise InputError(f"The report must be an .html file. Received: {page}")
        check_free(page, args.overwrite)
    for _, outputs in tasks:
        for path in outputs:
            require_format(path, writing=True)
            check_free(path, args.overwrite)
    model = load(
        args.model, window=args.search_window, stride=args.stride, match_only=args.match_only
    )
    for index in progress(range(len(tasks)), "Files"):
        _run_task(model, *tasks[index], page, args)
