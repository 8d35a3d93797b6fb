"""Trains a model's parts in turn, each on what the stages before it make of the training views."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, TypeVar

import cv2
import numpy as np
from tqdm import tqdm

from raypipe.actors.field.stage import FieldStage, frame_of
from raypipe.actors.lrv.likelihood import fit_histograms
from raypipe.actors.lrv.measures import six_measures
from raypipe.actors.pools import STAGES, run_stages
from raypipe.actors.ridge.descriptor import describe
from raypipe.actors.ridge.gaussians import fit_gaussians
from raypipe.actors.screening.screen import gather_evidence as screen_evidence
from raypipe.actors.screening.stage import ScreeningStage
from raypipe.actors.sections import cross_sections
from raypipe.actors.stage import Records, Stage
from raypipe.actors.trace_network import Evidence
from raypipe.actors.traces import Traces
from raypipe.actors.verifier.evidence import gather_evidence as verifier_evidence
from raypipe.actors.verifier.stage import VerifierStage
from raypipe.schemas.model import Model
from raypipe.schemas.packing import unpack
from raypipe.schemas.photograph import pack_photograph
from raypipe.schemas.settings import Settings
from raypipe.training.fitting import Piece, Schedule, cut_pieces, fit
from raypipe.training.truth import Centerlines, targets
from raypipe.training.views import Random, View, empty_view, synthetic_view, vary

T = TypeVar("T")
THRESHOLD = 0.4  # the best for F1 on a held-out third of the training images
_SYNTHETIC_SHARE, _EMPTY_SHARE = 0.14, 0.03  # of the views
_PIECES_PER_VIEW = 8
_STATISTICS_POINTS = 4000  # from each view


class Plan(NamedTuple):
    statistics_views: int = 150
    screen_views: int = 1200
    verifier_views: int = 3000
    screen: Schedule = Schedule(channels=16, steps=10000, pieces=12)
    verifier: Schedule = Schedule(channels=32, steps=25000, pieces=12)

    def scaled(self, effort: float) -> "Plan":
        statistics, screen, verifier = (max(round(count * effort), 4) for count in self[:3])
        first, second = (part._replace(steps=max(round(part.steps * effort), 1)) for part in self[3:])
        return Plan(statistics, screen, verifier, first, second)


class Trainer:
    def __init__(self, examples: Sequence[View], plan: Plan, seed: int) -> None:
        self._examples, self._plan, self._seed = examples, plan, seed
        self.model = Model({"decision/threshold": np.array(THRESHOLD, np.float32)})

    def train(self, start: Model | None = None) -> Model:
        """With `start`, its networks are tuned further, and the statistics that they were fitted to stay."""
        if start:
            self.model = start
        else:
            self.fit_statistics()
        self.fit_network("screen", self.screen_pieces(), self._plan.screen)
        self.fit_network("verifier", self.verifier_pieces(), self._plan.verifier)
        return self.model

    def fit_statistics(self) -> None:
        """The papers' models, from over-traced points (Sofka and Stewart, section VIII)."""

        def gather(records: Records, truth: Centerlines, random: Random) -> list[np.ndarray]:
            traces = Traces.unpack(records["candidates"])
            sections = cross_sections(unpack(records["working"], "green"), traces.points)
            on = targets(traces.points, truth, 0.5)[:, 0] > 0
            columns = (
                on,
                six_measures(traces, sections),
                *describe(unpack(records["scale_space"], "levels"), traces.points),
            )
            chosen = random.permutation(len(on))[:_STATISTICS_POINTS]
            return [column[chosen] for column in columns]

        views = self._over_views(0, self._plan.statistics_views, ScreeningStage, gather)
        on, measures, radii, descriptors = map(np.concatenate, zip(*views, strict=True))
        if on.all() or not on.any():
            raise ValueError("the labels must mark some of the vessels that are traced, and not every trace")
        self._set("lrv", fit_histograms(measures, on))
        self._set("ridge", fit_gaussians(radii[on], descriptors[on]))

    def screen_pieces(self) -> list[Piece]:
        return self._pieces(1, self._plan.screen_views, ScreeningStage, "candidates", screen_evidence, 0.5)

    def verifier_pieces(self) -> list[Piece]:
        return self._pieces(2, self._plan.verifier_views, VerifierStage, "traces", verifier_evidence, 0.3)

    def _pieces(
        self,
        phase: int,
        count: int,
        stage: type[Stage],
        judged: str,
        evidence: Callable[[Traces, Records], Evidence],
        width_share: float,
    ) -> list[Piece]:
        """What a stage's network sees of the traces in the record `judged`, with its targets."""

        def gather(records: Records, truth: Centerlines, random: Random) -> list[Piece]:
            traces = Traces.unpack(records[judged])
            wanted = targets(traces.points, truth, width_share)
            return cut_pieces(traces, evidence(traces, records), wanted, _PIECES_PER_VIEW, random)

        return [piece for view in self._over_views(phase, count, stage, gather) for piece in view]

    def fit_network(self, part: str, pieces: list[Piece], schedule: Schedule) -> None:
        with tqdm(total=schedule.steps, desc=part, unit="step", disable=None) as progress:
            self._set(part, fit(pieces, schedule, self._seed, self.model.part(part), progress.update))

    def _set(self, part: str, arrays: dict[str, np.ndarray]) -> None:
        self.model = Model(self.model.arrays | {f"{part}/{name}": array for name, array in arrays.items()})

    def _over_views(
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
            frame = frame_of(records["field"])
            affine = frame.scale * np.array([[1, 0, -frame.left], [0, 1, -frame.top]])
            return gather(records, view.truth.transformed(affine), random)

        with ThreadPoolExecutor(cv2.getNumberOfCPUs()) as threads:
            return list(tqdm(threads.map(one, range(count)), "views", count, unit="view", disable=None))

    def _draw_view(self, random: Random) -> tuple[View, float]:
        chance = random.random()
        if chance < _SYNTHETIC_SHARE:
            return synthetic_view(random), float(np.exp(random.uniform(-0.3, 0.2)))
        if chance < _SYNTHETIC_SHARE + _EMPTY_SHARE:
            return empty_view(random), 1.0
        return vary(self._examples[int(random.integers(len(self._examples)))], random)
