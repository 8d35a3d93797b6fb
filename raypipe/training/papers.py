"""Trains the papers' methods over Ray, from statistics that add up over the images.

A first pass sums the measures' fine marginals and the descriptors' moments, which give the bin boundaries and
the Gaussian models. A second one fills the bins, and counts what each threshold would detect.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from raypipe.actors.field.stage import FieldStage, frame_of
from raypipe.actors.lrv.likelihood import BINS, count_bins, count_marginals, partition_marginals, ratio_of
from raypipe.actors.lrv.measures import straight_measures
from raypipe.actors.matched_filter.stage import maps_of
from raypipe.actors.methods.pixels import filtered_points, local_maxima
from raypipe.actors.methods.wu import LEAST_VARIANCE, all_levels, describe_pixels
from raypipe.actors.pools import records_until
from raypipe.actors.ridge.gaussians import gaussians_of, sum_moments
from raypipe.actors.ridge.kalitzin import find_ridges
from raypipe.actors.stage import Stage
from raypipe.evaluation.counting import count_centerlines
from raypipe.evaluation.curves import Curve
from raypipe.evaluation.reference import Reference, grown, positions, values_at
from raypipe.evaluation.sweeps import cuts_of, nearest_pixels, sweep_marks
from raypipe.schemas.model import Model
from raypipe.schemas.papers_model import RATIO_MEASURES, part_of
from raypipe.schemas.settings import Settings
from raypipe.tasks import map_tasks
from raypipe.training.datasets import Case

Arrays = dict[str, np.ndarray]
Sums = dict[str, Any]  # by method
_NO_MODEL = Model({})


class Job(NamedTuple):
    methods: Sequence[Settings]
    field: type[Stage] = FieldStage
    """The stage that makes the working image."""


class Fitted(NamedTuple):
    model: Model
    """The arrays of the job's methods."""
    first_sums: Sums
    """Marginals, or for `ridge` moments."""
    bin_counts: Sums


def train_papers(job: Job, cases: Sequence[Case]) -> Fitted:
    """Needs Ray. Memory does not grow with the number of cases."""
    total: Sums = {}
    for sums in map_tasks(_first_sums, job, cases, "statistics"):
        total = _add(total, sums)
    return _finish(job, cases, [total], [None] * len(cases))[0]


def leave_one_out(job: Job, cases: Sequence[Case]) -> list[Fitted]:
    """For each case, what training on all the others gives. Each image is still read only twice."""
    if len(cases) < 2:
        raise ValueError("leaving one out needs at least two images")
    own = list(map_tasks(_first_sums, job, cases, "statistics"))
    total = {method: sum(sums[method] for sums in own) for method in own[0]}
    folds = [{method: total[method] - sums[method] for method in total} for sums in own]
    return _finish(job, cases, folds, range(len(cases)))


def _add(total: Sums, sums: Sums) -> Sums:
    return {method: total[method] + part if total else part.copy() for method, part in sums.items()}


def _finish(
    job: Job, cases: Sequence[Case], folds: list[Sums], left_out_of: Sequence[int | None]
) -> list[Fitted]:
    partial = [_first_arrays(sums) for sums in folds]
    total: Sums = {}
    for sums in map_tasks(_second_sums, (job, partial), list(zip(cases, left_out_of, strict=True)), "counts"):
        total = _add(total, sums)
    fitted = []
    for fold, arrays in enumerate(partial):
        bins = {}
        for method, sums in total.items():
            if method in RATIO_MEASURES:
                bins[method] = sums[[fold]].toarray().reshape(2, *[BINS] * len(RATIO_MEASURES[method]))
                arrays[f"{part_of(method)}/ratio"] = ratio_of(bins[method])
            else:
                best = Curve.of(sums[fold]).f1().argmax()
                arrays[f"{part_of(method)}/cut"] = np.array(cuts_of(method)[best], np.float32)
        fitted.append(Fitted(Model(arrays), folds[fold], bins))
    return fitted


def _first_arrays(sums: Sums) -> Arrays:
    arrays: Arrays = {}
    for method, part in sums.items():
        if not (part[:, -1, -1].sum() >= 1 if method == "ridge" else part.sum(axis=2).all()):
            raise ValueError(
                f"the labels must mark some of what {method} finds in the images, and not all of it"
            )
        if method == "ridge":
            made = gaussians_of(part, LEAST_VARIANCE)
        else:
            made = {"boundaries": partition_marginals(part)[0].take(RATIO_MEASURES[method], axis=0)}
        arrays |= {f"{part_of(method)}/{name}": array for name, array in made.items()}
    return arrays


def _first_sums(job: Job, case: Case) -> Sums:
    reference = Reference(case)
    sums: Sums = {}
    for settings in job.methods:
        if settings.method in RATIO_MEASURES:
            sums[settings.method] = count_marginals(*_measured(job, settings, reference))
        elif settings.method == "ridge":
            sums[settings.method] = sum_moments(*_described(job, settings, reference))
    return sums


def _second_sums(shared: tuple[Job, list[Arrays]], item: tuple[Case, int | None]) -> Sums:
    """Each has a row for every fold, which is 0 in the one that leaves this case out."""
    (job, folds), (case, own) = shared, item
    reference = Reference(case)
    sums: Sums = {}
    counted = np.arange(len(folds)) != own
    for settings in job.methods:
        method = settings.method
        if method in RATIO_MEASURES:
            measures, on = _measured(job, settings, reference)
            measures = measures.take(RATIO_MEASURES[method], axis=1)
            rows = [
                count_bins(measures, on, arrays[f"{part_of(method)}/boundaries"]).ravel() for arrays in folds
            ]
            sums[method] = csr_array(rows * counted[:, None])
        else:
            records = records_until("marks", reference.pixels, Model(folds[own or 0]), settings, job.field)
            everything = np.ones((1, reference.centerline.n), bool)
            counts = count_centerlines(sweep_marks(records, settings, reference.shape), reference, everything)
            sums[method] = counts * counted[:, None, None]
    return sums


def _measured(job: Job, settings: Settings, reference: Reference) -> tuple[np.ndarray, np.ndarray]:
    """The measures at the response's maxima or the over-traced points, and whether each is on a vessel."""
    traced = settings.method == "lrv-trace"
    records = records_until(
        "explored" if traced else "filtered", reference.pixels, _NO_MODEL, settings, job.field
    )
    if traced:
        points = records["explored"]["points"].copy()
    else:
        maps = maps_of(records["filtered"])
        points = filtered_points(maps, local_maxima(maps.response, maps.normal))
    xy = nearest_pixels(frame_of(records["field"]).to_photograph(points[:, :2]), reference.shape)
    # The paper allows for errors of 1 or 2 px by not thinning the label, which does nothing for thin vessels.
    on = values_at(grown(reference.label, reference.tolerance), xy)
    return straight_measures(records["working"]["green"], points), on


def _described(job: Job, settings: Settings, reference: Reference) -> tuple[np.ndarray, np.ndarray]:
    """The radius indices and descriptors of the ridge pixels within the label (Wu, section 4)."""
    records = records_until("working", reference.pixels, _NO_MODEL, settings, job.field)
    green = records["working"]["green"]
    ridges, normals = find_ridges(green, settings.ridge_sigma, settings.ridge_epsilon)
    xy = nearest_pixels(frame_of(records["field"]).to_photograph(positions(ridges)), reference.shape)
    return describe_pixels(all_levels(green), normals, np.flatnonzero(ridges)[values_at(reference.label, xy)])
