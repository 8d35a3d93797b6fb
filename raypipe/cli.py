"""The `raypipe` command. Slow imports are inside the commands, so that help comes at once."""

import signal
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, get_args

import click

from raypipe.errors import RunError, describe
from raypipe.schemas.settings import Polarity, Settings
from raypipe.training.command import train

SOME_FAILED, NOT_DONE = 1, 2
TABLES = ("images", "points", "segments", "junctions")


@click.group(context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(package_name="raypipe")
def main() -> None:
    """Find the centerlines and widths of retinal vessels. Research software, not a medical device."""


main.add_command(train)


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
@click.option("--watch", is_flag=True, help="Keep running, and take files as they arrive.")
@click.option("--path-column", metavar="NAME", help="The column of a list that holds the paths.")
@click.option(
    "--model", type=click.Path(path_type=Path), metavar="FILE", help="A model from `raypipe train`."
)
@click.option(
    "--threshold", type=float, help="The least score that counts as a vessel.  [default: the model's]"
)
@click.option(
    "--polarity",
    type=click.Choice(get_args(Polarity)),
    default=Settings.polarity,
    help="Whether vessels are darker or brighter than their background.",
)
@click.option("--scale", type=float, help="Resize images by this factor.  [default: found for each image]")
@click.option("--seed-spacing", default=Settings.seed_spacing, help="Working pixels between seed lines.")
@click.option(
    "--tile-size", default=Settings.tile_size, help="Side of the filter's tiles, in working pixels."
)
@click.option(
    "--workers", type=click.IntRange(1), metavar="N", help="Actors in each pool.  [default: by the cores]"
)
@click.option(
    "--fused/--five-pools", default=True, help="All stages in each actor, or a pool for each stage."
)
@click.option("--address", help="A running Ray cluster to use.  [default: start one on this machine]")
@click.option(
    "--timeout", "timeout_s", default=120.0, metavar="SECONDS", help="When an image counts as hung."
)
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

    status = _run([str(files("skimage") / "data" / "retina.jpg")], out, overlays=True, workers=1)
    if status == 0:
        for picture in Path(out).glob("overlays/**/retina.jpg.png"):
            click.echo(f"Picture: {picture}")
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

    progress, stopped_by = Progress(), [signal.SIGINT]

    def terminate(*_: object) -> None:
        stopped_by[0] = signal.SIGTERM
        raise KeyboardInterrupt

    signal.signal(signal.SIGTERM, terminate)
    try:
        from raypipe import running
        from raypipe.pipeline import configure

        pictures = tuple(kind for kind, wanted in (("overlay", overlays), ("mask", masks)) if wanted)
        recipe, execution = configure(model, tables=("summary", *details), pictures=pictures, **options)
        running.run(inputs, out, recipe, execution, progress, watch=watch, path_column=path_column)
    except KeyboardInterrupt:
        click.echo(f"{progress.summary()}\nStopped. The same command goes on from here.")
        return 128 + stopped_by[0]
    except (RunError, ValueError, OSError) as error:
        click.echo(f"Error: {describe(error)}", err=True)
        return NOT_DONE
    except Exception:  # a defect: its traceback is wanted, but not the status that says the run was done
        sys.excepthook(*sys.exc_info())
        return NOT_DONE
    click.echo(f"{progress.summary()}\nResults: {out}")
    return SOME_FAILED if progress.failed else 0
