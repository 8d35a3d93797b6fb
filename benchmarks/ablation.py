"""The figures of docs/accuracy.md that need models of their own, each trained at a share of the full effort.

python benchmarks/ablation.py [stages] [left_out]
"""

import sys

import numpy as np
from public_data import FOLDERS, SHARED, count, f1, print_row, referee

from raypipe.actors.geometry.stage import GeometryStage
from raypipe.actors.pools import records_until, run_stages
from raypipe.actors.sections import PLACES
from raypipe.actors.traces import SCORE, Traces, smooth
from raypipe.actors.verifier.evidence import SOURCES
from raypipe.actors.verifier.stage import VerifierStage
from raypipe.decoding import read_image
from raypipe.models import load_model
from raypipe.schemas.model import Model
from raypipe.schemas.settings import Settings
from raypipe.training.datasets import load, public_cases
from raypipe.training.fitting import fit
from raypipe.training.trainer import Plan, Trainer

PLAN = Plan().scaled(0.1)
FILTER_CUT = 0.32  # the best threshold on the filter's own response, on held-out training images


def measured(model, name):
    """A test split, with each image's records up to the verifier."""
    cases = referee.DATASETS[name]()
    return [(case, records_until("ridge", read_image(case.image), model, Settings())) for case in cases]


def score(model, split, decide=None):
    """`decide` says which traced points are vessels, in the verifier's place."""
    counts = []
    for case, records in split:
        if decide:
            traces = Traces.unpack(records["traces"])
            traces.points[:, SCORE] = decide(traces, records)
            records = records | {"verified": traces.pack()}
        else:
            records = run_stages([VerifierStage(model, Settings())], records)
        points = GeometryStage(model, Settings())(records)["points"]
        counts.append(count(case, points["segment"].to_numpy(), np.column_stack([points["x"], points["y"]])))
    return f1(counts)


def unreviewed(model):
    return Model({name: array for name, array in model.arrays.items() if not name.startswith("review/")})


def stages(examples):
    """On the shipped filter's traces, and but for one row without the review."""
    names, shipped = ["drive", "stare", "chase"], unreviewed(load_model())
    trainer = Trainer([view for views in examples.values() for view in views], PLAN, 0)
    trainer.model = shipped
    pieces, splits = trainer.verifier_pieces(), [measured(shipped, name) for name in names]

    def without(columns=np.s_[:0], alone=False):
        """A model whose verifier never sees these inputs or, if `alone`, any other point."""
        seen = np.ones(pieces[0].inputs.shape[1], np.float16)
        seen[columns] = 0
        blinded = [
            piece._replace(
                inputs=piece.inputs * seen, neighbours=np.where(alone, np.int16(-1), piece.neighbours)
            )
            for piece in pieces
        ]
        weights = fit(blinded, PLAN.verifier, 0, None, lambda: None)
        weights["input"][columns] = 0
        if alone:
            weights["hidden"][:, len(weights["input_bias"]) :] = 0
        return Model(shipped.arrays | {f"verifier/{name}": array for name, array in weights.items()})

    print_row("Decision", *(FOLDERS[name] for name in names))
    decisions = {
        "Every traced point": lambda *_: 1,
        "LRV ≥ 2": lambda _, records: records["lrv"]["lrv"] >= 2,
        "The learned filter's response": lambda traces, _: (
            smooth(traces, traces.points[:, SCORE], 2) >= FILTER_CUT
        ),
    }
    for label, decide in decisions.items():
        print_row(label, *(score(shipped, split, decide) for split in splits))
    for label, model in {"The shipped verifier": shipped, "With the review": load_model()}.items():
        print_row(label, *(score(model, split) for split in splits))
    first = len(PLACES)
    variants = {"nothing": {}}
    variants |= {name: {"columns": slice(first + at.start, first + at.stop)} for name, at in SOURCES.items()}
    variants |= {"cross-section": {"columns": slice(first)}, "other points": {"alone": True}}
    for label, missing in variants.items():
        model = without(**missing)
        print_row(f"Verifier that lacks {label}", *(score(model, split) for split in splits))


def left_out(examples):
    print_row("Left out", "F1 on its test split", "Without the review")
    for name in FOLDERS:
        others = [view for other, views in examples.items() if other != name for view in views]
        model = Trainer(others, PLAN, 0).train()
        split = measured(model, name)
        print_row(FOLDERS[name], score(model, split), score(unreviewed(model), split))


if __name__ == "__main__":
    loaded = {
        name: [load(case) for case in public_cases(SHARED / "data" / folder, "training")]
        for name, folder in FOLDERS.items()
    }
    parts = {part.__name__: part for part in (stages, left_out)}
    for chosen in sys.argv[1:] or parts:
        parts[chosen](loaded)
