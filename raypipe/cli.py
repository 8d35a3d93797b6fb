"""The `raypipe` command. Slow imports are inside the commands, so that help comes at once."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from raypipe.evaluation.command import evaluate
from raypipe.options import SOME_FAILED, execution_options, extraction_options, reported_errors, stoppable
from raypipe.report.command import report
from raypipe.streaming.command import compare, stream
from raypipe.training.command import train

TABLES = ("images", "points", "segments", "junctions")


@click.group(context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(package_name="raypipe")
def main() -> None:
    """Find the centerlines and widths of retinal vessels. Research software, not a medical device."""


for command in (stream, compare, report, train, evaluate):
    main.add_command(command)


def _table_names(context: click.Context, option: click.Parameter, value: str) -> list[str]:
    names = {name.strip() for name in value.split(",")}
    if unknown := names.difference(TABLES):
        raise click.BadParameter(f"there is no table {min(unknown)!r}; choose from {', '.join(TABLES)}")
    return [name for name in TABLES[1:] if name in names]


@main.command()
@click.argument("inputs", nargs=-1, required=True, metavar="INPUT...")
@click.option(
    "--out", required=True, metavar="DIR", help="The results folder: a path, or an s3:// or gs:// URL."
)
@click.option("--overlays", is_flag=True, help="Draw the vessels over each photograph.")
@click.option("--masks", is_flag=True, help="Draw a black and white vessel mask of each photograph.")
@click.option(
    "--tables",
    "details",
    default=",".join(TABLES),
    callback=_table_names,
    metavar="NAMES",
    help="The tables to store; `images` always is.",
)
@click.option("--measure", is_flag=True, help="Add the optic disc, arteries and veins, and biomarkers.")
@click.option(
    "--pixel-size-um",
    type=float,
    metavar="MICROMETRES",
    help="The size of a pixel on the retina, for --measure.",
)
@click.option("--watch", is_flag=True, help="Keep running, and take files as they arrive.")
@click.option("--path-column", metavar="NAME", help="The column of a list that holds the paths.")
@extraction_options
@execution_options
def run(**options: Any) -> None:
    """Find the vessels in every image of the inputs.

    An INPUT is a file, a folder, a quoted pattern, a zip or tar archive, or a list of paths in text, CSV or
    Parquet, on disk or under s3:// or gs://. Running again does only new, changed and failed files.

    The exit status is 0 when every image is ok, 1 when some failed, and 2 when the run could not be done.
    """
    sys.exit(_run(**options))


@main.command()
@click.option("--out", default="raypipe-demo", metavar="DIR", help="The results folder.")
def demo(out: str) -> None:
    """Do the whole job on scikit-image's photograph of a retina."""
    from importlib.resources import files

    status = _run(
        [str(files("skimage") / "data" / "retina.jpg")], out, overlays=True, measure=True, workers=1
    )
    if status == 0:
        for picture in Path(out).glob("overlays/**/retina.jpg.png"):
            click.echo(f"Picture: {picture}")
        click.get_current_context().invoke(report, results=out)
    sys.exit(status)


def _run(
    inputs: Sequence[str],
    out: str,
    *,
    overlays: bool = False,
    masks: bool = False,
    details: Sequence[str] = TABLES[1:],
    watch: bool = False,
    path_column: str | None = None,
    model: Path | None = None,
    **options: Any,
) -> int:
    """Return the exit status."""
    from raypipe.progress import Progress

    progress = Progress()
    with (
        stoppable(lambda: f"{progress.summary()}\nStopped. The same command goes on from here."),
        reported_errors(),
    ):
        from raypipe import running
        from raypipe.models import load_model
        from raypipe.pipeline import configure

        pictures = tuple(kind for kind, wanted in (("overlay", overlays), ("mask", masks)) if wanted)
        recipe, execution = configure(
            load_model(model, out), tables=("summary", *details), pictures=pictures, **options
        )
        running.run(inputs, out, recipe, execution, progress, watch=watch, path_column=path_column)
    click.echo(f"{progress.summary()}\nResults: {out}")
    return SOME_FAILED if progress.failed or progress.kept else 0
