"""The public data sets beside the checkout, and the independent referee that scores against them."""

import importlib.util
from collections import Counter
from pathlib import Path

SHARED = Path(__file__).resolve().parents[2] / "shared"
FOLDERS = {"drive": "DRIVE", "stare": "STARE", "chase": "CHASE_DB1", "hrf": "HRF"}

_spec = importlib.util.spec_from_file_location("referee", SHARED / "tools" / "referee.py")
referee = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(referee)


def count(case, segment, xy):
    """The referee's counts for one image's points."""
    shape = referee.Image.open(case.labels[0]).size[::-1]
    return referee.count_centerlines(
        referee.draw({"segment": segment, "x": xy[:, 0], "y": xy[:, 1]}, shape), case
    )


def f1(counts):
    return referee.figures(sum(counts, Counter()))["f1"]


def print_row(*cells):
    print(
        "| " + " | ".join(f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in cells) + " |",
        flush=True,
    )
