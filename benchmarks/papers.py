"""Regenerates docs/papers.md and its plots: the figures of the two papers beside raypipe's.

python benchmarks/papers.py
"""

import time

import cv2
import numpy as np
from papers_page import FLOORS, write
from public_data import SHARED, count, f1, referee
from scipy.spatial import KDTree

import raypipe
from raypipe.actors.field.stage import FieldStage
from raypipe.actors.lrv.likelihood import partition_marginals
from raypipe.actors.matched_filter.fields import eigenvalues, hessian_field
from raypipe.actors.matched_filter.stage import maps_of
from raypipe.actors.pools import compile_once, records_until
from raypipe.actors.scale_space import SIGMAS
from raypipe.cluster import ray_session
from raypipe.evaluation.counting import (
    count_centerlines,
    count_ridges,
)
from raypipe.evaluation.evaluator import OBSERVER, Contest, Entry, evaluate
from raypipe.evaluation.plain_green import PlainGreen
from raypipe.evaluation.reference import Reference, values_at
from raypipe.evaluation.sweeps import sweep_marks, sweep_masks
from raypipe.models import load_model
from raypipe.schemas.model import Model
from raypipe.schemas.settings import PUBLISHED, Settings, settings_for
from raypipe.tasks import map_tasks
from raypipe.training.datasets import public_cases, read_label
from raypipe.training.papers import Job, leave_one_out, train_papers

DRIVE, STARE = SHARED / "data" / "DRIVE", SHARED / "data" / "STARE"
SOFKA = [method for method in PUBLISHED if method != "ridge"]


INPUTS = {"raypipe": (FieldStage, {}), "plain green": (PlainGreen, {"scale": 1.0})}


class SteepRidges(Reference):
    def __init__(self, case, floor):
        super().__init__(case)
        xy = self.ridges.data.astype(int)
        curvature, _ = eigenvalues(hessian_field(cv2.GaussianBlur(self.green, (0, 0), 1)))
        self.ridges = KDTree(xy[values_at(curvature, xy) > floor])


def protocol(job):
    """Section VI-A: DRIVE's test half after its training half, and STARE by leaving one out."""
    drive, stare = train_papers(job, public_cases(DRIVE)), public_cases(STARE, "all")
    folds = leave_one_out(job, stare)
    entries = {
        "DRIVE": [Entry(case, {}, drive.model) for case in public_cases(DRIVE, "test")],
        "STARE": [Entry(case, {}, fold.model) for case, fold in zip(stare, folds, strict=True)],
    }
    return entries, {"DRIVE": drive, "STARE": folds[0]}


def sofka_contests(field, options):
    job = Job(settings_for(SOFKA, **options), field)
    contest = Contest({settings.method: settings for settings in job.methods}, load_model(), field)
    entries, trained = protocol(job)
    return {
        "scores": {name: evaluate(contest, entries[name]) for name in entries},
        "bounds": partition_marginals(trained["STARE"].first_sums["lrv"], 12)[1],
        "filled": {name: fitted.bin_counts["lrv"].any(axis=0).mean() for name, fitted in trained.items()},
    }


def wu_counts(shared, case):
    """(floors, 2, rows, thresholds): of `ridge` and of the other observer."""
    settings, model, field = shared
    references = [SteepRidges(case, floor) for floor in FLOORS]
    records = records_until("marks", references[0].pixels, model, settings, field)
    second = read_label(case.second, references[0].shape)
    sweeps = (
        (sweep_marks(records, settings, second.shape, each.ridges), sweep_masks([second], each.ridges))
        for each in references
    )
    return np.array(
        [
            np.broadcast_arrays(*(count_ridges(sweep, reference) for sweep in pair))
            for pair, reference in zip(sweeps, references, strict=True)
        ]
    )


def wu_contests(field, options):
    """Section 6: trained on DRIVE; its test half, and all of STARE by `ah`."""
    settings = Settings(method="ridge", **options)
    model = Model(train_papers(Job([settings], field), public_cases(DRIVE)).model.arrays)
    sets = {"DRIVE": public_cases(DRIVE, "test"), "STARE": public_cases(STARE, "all", "ah")}
    return {name: sum(map_tasks(wu_counts, (settings, model, field), sets[name], "Wu")) for name in sets}


def reading_counts(methods, entry):
    """On the subsets as they are defined here, and then under other readings of section VI-C."""
    reference = Reference(entry.case)
    xy, (contrast, noise) = reference.centerline.data.astype(int), reference.contrast
    squares = cv2.morphologyEx(reference.label.view(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
    subsets = np.vstack(
        [reference.subsets, values_at(squares, xy) == 0, values_at(contrast, xy) <= 2 * noise]
    )
    sweeps = {OBSERVER: sweep_masks([read_label(entry.case.second, reference.shape)], reference.ridges)}
    for settings in methods:
        records = records_until("marks", reference.pixels, entry.model, settings)
        sweeps[settings.method] = sweep_marks(records, settings, reference.shape)
    return {name: count_centerlines(sweep, reference, subsets) for name, sweep in sweeps.items()}


def other_readings():
    entries, _ = protocol(Job([Settings(method="lrv")]))
    methods, found = settings_for(["lrv", "matched-filter"]), {}
    for name in entries:
        counts = list(map_tasks(reading_counts, methods, entries[name], "readings"))
        found[name] = {contender: sum(each[contender] for each in counts) for contender in counts[0]}
    return found


def filter_work(model, case):
    """Applications of the steered filter, which stops one scale past a pixel's first peak; and the pixels."""
    records = records_until("response", Reference(case).pixels, model, Settings(method="lrv"))
    inside = records["working"]["green"] != 0
    return np.array(
        [np.minimum(maps_of(records["response"]).level[inside] + 2, len(SIGMAS)).sum(), inside.sum()]
    )


def shipped_figures():
    """The referee's F1 on DRIVE, and the processor time of `extract` on one thread."""
    cv2.setNumThreads(1)
    variants = [(method, {}) for method in PUBLISHED] + [
        ("lrv-trace", {"steered": True}),
        ("lrv", {"steered": False}),
    ]
    cases, rows = referee.DATASETS["drive"](), []
    for method, options in variants:
        raypipe.extract(cases[0].image, method=method, **options)
        began = time.process_time()
        tables = [raypipe.extract(case.image, method=method, **options).points for case in cases]
        seconds = (time.process_time() - began) / len(cases)
        counts = [
            count(case, points["segment"].to_numpy(), np.column_stack([points["x"], points["y"]]))
            for case, points in zip(cases, tables, strict=True)
        ]
        rows.append(
            [f"`{method}`" + "".join(f", `{k}={v}`" for k, v in options.items()), f1(counts), seconds]
        )
    return rows


def measure():
    model = load_model()
    compile_once(model, *settings_for(PUBLISHED))
    with ray_session():
        found = {
            "sofka": {name: sofka_contests(*INPUTS[name]) for name in INPUTS},
            "wu": {name: wu_contests(*INPUTS[name]) for name in INPUTS},
            "readings": other_readings(),
            "work": sum(map_tasks(filter_work, model, public_cases(DRIVE, "test"), "filter")),
        }
    return found | {"shipped": shipped_figures()}


if __name__ == "__main__":
    write(measure())
