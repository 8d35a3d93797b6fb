"""The figures of docs/accuracy.md that need models of their own, each trained at a share of the full effort.

python benchmarks/ablation.py [stages] [left_out]
"""

import sys

import numpy as np
from public_data import FOLDERS, SHARED, count, f1, print_row, referee

from raypipe.actors.geometry.stage import GeometryStage
from raypipe.actors.pools import STAGES, run_stages
from raypipe.actors.sections import PLACES
from raypipe.actors.traces import LRV, SCORE, WIDTH, Traces
from raypipe.actors.verifier.evidence import SOURCES
from raypipe.decoding import read_image
from raypipe.schemas.model import Model
from raypipe.schemas.photograph import pack_photograph
from raypipe.schemas.settings import Settings
from raypipe.training.datasets import load, public_pairs
from raypipe.training.fitting import fit
from raypipe.training.trainer import Plan, Trainer

PLAN = Plan().scaled(0.15)


def score(model, name, decide=lambda records: records["verified"]):
    """F1 on a test split. `decide` gives the scored traces from which the graph is built."""
    counts = []
    for case in referee.DATASETS[name]():
        stages = [stage(model, Settings()) for stage in STAGES[:-1]]
        records = run_stages(stages, {"photograph": pack_photograph(read_image(case.image))})
        points = GeometryStage(model, Settings())(records | {"verified": decide(records)})["points"]
        counts.append(count(case, points["segment"].to_numpy(), np.column_stack([points["x"], points["y"]])))
    return f1(counts)


def all_candidates(records):
    traces = Traces.unpack(records["candidates"])
    traces.points[:, SCORE], traces.points[:, WIDTH] = 1, 3
    return traces.pack()


def ratio_of_two(records):
    traces = Traces.unpack(records["verified"])
    traces.points[:, SCORE] = traces.points[:, LRV] >= 2
    return traces.pack()


def stages(examples):
    names = ["drive", "stare", "chase"]
    trainer = Trainer([view for views in examples.values() for view in views], PLAN, 0)
    trainer.fit_statistics()
    trainer.fit_network("screen", trainer.screen_pieces(), PLAN.screen)
    pieces = trainer.verifier_pieces()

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
            weights["hidden"][:, PLAN.verifier.channels :] = 0
        return Model(trainer.model.arrays | {f"verifier/{name}": array for name, array in weights.items()})

    whole = without()
    print_row("Decision", *(FOLDERS[name] for name in names))
    print_row("Every over-traced point", *(score(whole, name, all_candidates) for name in names))
    print_row("Screen alone", *(score(whole, name, lambda records: records["traces"]) for name in names))
    print_row("LRV ≥ 2 on the screened points", *(score(whole, name, ratio_of_two) for name in names))
    print_row("Verifier", *(score(whole, name) for name in names))
    first = len(PLACES)
    variants = {
        source: {"columns": slice(first + at.start, first + at.stop)} for source, at in SOURCES.items()
    }
    variants |= {"cross-section": {"columns": slice(first)}, "other points": {"alone": True}}
    for label, missing in variants.items():
        model = without(**missing)
        print_row(f"Verifier without {label}", *(score(model, name) for name in names))


def left_out(examples):
    print_row("Left out", "F1 on its test split")
    for name in FOLDERS:
        others = [view for other, views in examples.items() if other != name for view in views]
        print_row(FOLDERS[name], score(Trainer(others, PLAN, 0).train(), name))


if __name__ == "__main__":
    loaded = {
        name: [load(pair) for pair in public_pairs(SHARED / "data" / folder)]
        for name, folder in FOLDERS.items()
    }
    parts = {part.__name__: part for part in (stages, left_out)}
    for chosen in sys.argv[1:] or parts:
        parts[chosen](loaded)
