"""`raypipe train`."""

import importlib.util
import os
from pathlib import Path

import click

_FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)


class TrainingError(click.ClickException):
    exit_code = 2


@click.command()
@click.argument("datasets", nargs=-1, type=_FOLDER)
@click.option(
    "--pair",
    "pairs",
    nargs=2,
    multiple=True,
    type=_FOLDER,
    metavar="IMAGES LABELS",
    help="A folder of photographs and a folder of their vessel masks, paired by name. May be repeated.",
)
@click.option(
    "--out", required=True, type=click.Path(dir_okay=False, path_type=Path), help="The model file to write."
)
@click.option("--fine-tune", is_flag=True, help="Go on from the shipped model, or from --model.")
@click.option("--model", type=click.Path(path_type=Path), help="The model to fine-tune.")
@click.option(
    "--effort",
    type=click.FloatRange(0, 10, min_open=True),
    help="Multiplies the views and steps, and so the time and memory.  [default: 1, or 0.15 to fine-tune]",
)
@click.option("--seed", default=0, show_default=True, type=click.IntRange(0, 2**32))
def train(
    datasets: tuple[Path, ...],
    pairs: tuple[tuple[Path, Path], ...],
    out: Path,
    fine_tune: bool,
    model: Path | None,
    effort: float | None,
    seed: int,
) -> None:
    """Build a model from labelled photographs.

    DATASETS are the folders of DRIVE, STARE, CHASE_DB1 or HRF, of which the training splits are used.
    """
    if not datasets and not pairs:
        raise click.UsageError("give a data set's folder, or --pair IMAGES LABELS")
    if out.exists():
        raise TrainingError(f"{out} exists already; remove it, or choose another --out")
    if not os.access(out.parent, os.W_OK | os.X_OK):
        raise TrainingError(f"cannot write into {out.parent}")
    if not importlib.util.find_spec("torch"):
        raise TrainingError("training needs PyTorch: install raypipe with its `train` extra")

    from raypipe.models import load_model
    from raypipe.training.datasets import load, own_pairs, public_pairs
    from raypipe.training.trainer import Plan, Trainer

    try:
        start = load_model(model) if fine_tune or model else None
        found = [public_pairs(folder) for folder in datasets] + [own_pairs(*folders) for folders in pairs]
        examples = [load(pair) for group in found for pair in group]
        trained = Trainer(examples, Plan().scaled(effort or (0.15 if start else 1)), seed).train(start)
        out.write_bytes(trained.to_bytes())
    except (ValueError, OSError) as error:
        raise TrainingError(str(error)) from error
    click.echo(f"Wrote {out}, trained on {len(examples)} images.")
