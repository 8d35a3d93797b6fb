"""Trains a model's parts in turn, each on what the stages before it make of the training views."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import cv2
import numpy as np
from tqdm import tqdm

from raypipe.actors.field.stage import FieldStage, frame_of
from raypipe.actors.learned_filter.stage import LearnedFilterStage
from raypipe.actors.lrv.likelihood import fit_histograms
from raypipe.actors.lrv.stage import LrvStage, measure_traces
from raypipe.actors.pools import STAGES, run_stages
from raypipe.actors.ridge.gaussians import fit_gaussians
from raypipe.actors.ridge.stage import describe_traces
from raypipe.actors.stage import Records, Stage
from raypipe.actors.traces import Traces
from raypipe.actors.verifier.evidence import gather_evidence
from raypipe.actors.verifier.stage import VerifierStage
from raypipe.schemas.model import Model
from raypipe.schemas.photograph import pack_photograph
from raypipe.schemas.settings import Settings
from raypipe.training.filter_fitting import fit_filter
from raypipe.training.filter_samples import make_sample
from raypipe.training.fitting import Piece, cut_pieces, fit
from raypipe.training.optimising import Schedule
from raypipe.training.truth import Centerlines, targets
from raypipe.training.views import Random, View, coarsen, empty_view, synthetic_view, vary

# Chosen for F1 on training images that the filter had not seen: a third of each set, and whole sets in turn.
DECISION = {
    "decision/threshold": np.array(0.4, np.float32),
    "review/shift": np.array((-4.9, 11, -4), np.float32),
    "review/least_worth": np.array(5, np.float32),
}
_SYNTHETIC_SHARE, _EMPTY_SHARE = 0.12, 0.04  # of the views
_COARSE_SHARE = 1 / 3  # of a fine photograph's views
_TUNING_RATE = 0.2  # of that from scratch
_PIECES_PER_VIEW = 8
_STATISTICS_POINTS = 4000  # from each view


class Plan(NamedTuple):
    filter_views: int = 2200
    statistics_views: int = 100
    verifier_views: int = 1200
    filter: Schedule = Schedule(steps=14000, pieces=36, rate=0.015)
    verifier: Schedule = Schedule(steps=10000, pieces=12)

    def scaled(self, effort: float) -> Plan:
        dense, statistics, verifier = (max(round(count * effort), 4) for count in self[:3])
        first, second = (part._replace(steps=max(round(part.steps * effort), 1)) for part in self[3:])
        return Plan(dense, statistics, verifier, first, second)


class Trainer:
    def __init__(self, examples: Sequence[View], plan: Plan, seed: int) -> None:
        self._examples, self._plan, self._seed = examples, plan, seed
        self.model = Model(DECISION)

    def train(self, start: Model | None = None) -> Model:
        """With `start`, its networks are tuned further, and the statistics that they were fitted to stay."""
        if start and start.is_screened:
            raise ValueError(
                "a model of format 1 cannot be fine-tuned: leave out --model, to start from the shipped one"
            )
        self.model = Model(DECISION | start.arrays) if start else self.model
        self.fit_filter()
        if not start:
            self.fit_statistics()
        self.fit_verifier(self.verifier_pieces())
        return self.model

    def fit_filter(self) -> None:
        def gather(records: Records, truth: Centerlines, random: Random) -> np.ndarray:
            return make_sample(records["cells"]["inputs"], truth, random)

        samples = self._over_views(0, self._plan.filter_views, LearnedFilterStage, gather)
        self._fit("filter", fit_filter, samples, self._plan.filter)

    def fit_statistics(self) -> None:
        """The papers' models, from over-traced points (Sofka and Stewart, section VIII)."""

        def gather(records: Records, truth: Centerlines, random: Random) -> list[np.ndarray]:
            _, measures = measure_traces(records)
            points = records["traces"]["points"]
            on = targets(points, truth)[:, 0] > 0
            described = describe_traces(records["working"]["green"], points, measures)
            chosen = random.permutation(len(on))[:_STATISTICS_POINTS]
            return [column[chosen] for column in (on, measures, *described)]

        views = self._over_views(1, self._plan.statistics_views, LrvStage, gather)
        on, measures, radii, descriptors = map(np.concatenate, zip(*views, strict=True))
        if on.all() or not on.any():
            raise ValueError(
                "too few of the labelled vessels are traced: check the labels, or raise --effort"
            )
        self._set("lrv", fit_histograms(measures, on))
        self._set("ridge", fit_gaussians(radii[on], descriptors[on]))

    def verifier_pieces(self) -> list[Piece]:
        """What the verifier sees of the traces, with its targets."""

        def gather(records: Records, truth: Centerlines, random: Random) -> list[Piece]:
            traces = Traces.unpack(records["traces"])
            wanted = targets(traces.points, truth)
            return cut_pieces(traces, gather_evidence(traces, records), wanted, _PIECES_PER_VIEW, random)

        views = self._over_views(2, self._plan.verifier_views, VerifierStage, gather)
        return [piece for view in views for piece in view]

    def fit_verifier(self, pieces: list[Piece]) -> None:
        self._fit("verifier", fit, pieces, self._plan.verifier)

    def _fit(
        self, part: str, fitter: Callable[..., dict[str, np.ndarray]], data: list, schedule: Schedule
    ) -> None:
        if start := self.model.part(part):
            schedule = schedule._replace(rate=schedule.rate * _TUNING_RATE)
        with tqdm(total=schedule.steps, desc=part, unit="step", disable=None) as progress:
            self._set(part, fitter(data, schedule, self._seed, start, progress.update))

    def _set(self, part: str, arrays: dict[str, np.ndarray]) -> None:
        self.model = Model(self.model.arrays | {f"{part}/{name}": array for name, array in arrays.items()})

    def _over_views[T](
        self, phase: int, count: int, until: type[Stage], gather: Callable[[Records, Centerlines, Random], T]
    ) -> list[T]:
        """Run the stages before `until` on seeded views, and gather something from each."""
        stages = STAGES[1 : STAGES.index(until)]

        def one(index: int) -> T:
            random = np.random.default_rng([self._seed, phase, index])
            view, zoom = self._draw_view(random)
            records = {"photograph": pack_photograph(view.pixels)}
            # Labelled vessels may be dark or bright, so polarity is left to be found, as it is in use.
            records |= FieldStage(self.model, Settings(), zoom)(records)
            records = run_stages([stage(self.model, Settings()) for stage in stages], records)
            return gather(records, view.truth.transformed(frame_of(records["field"]).affine()), random)

        with ThreadPoolExecutor(cv2.getNumberOfCPUs()) as threads:
            return list(tqdm(threads.map(one, range(count)), "views", count, unit="view", disable=None))

    def _draw_view(self, random: Random) -> tuple[View, float]:
        chance = random.random()
        if chance < _SYNTHETIC_SHARE:
            return synthetic_view(random), float(np.exp(random.uniform(-0.3, 0.2)))
        if chance < _SYNTHETIC_SHARE + _EMPTY_SHARE:
            return empty_view(random), 1.0
        example = self._examples[int(random.integers(len(self._examples)))]
        return vary(coarsen(example, random) if random.random() < _COARSE_SHARE else example, random)
