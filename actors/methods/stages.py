"""The stages of the papers' methods, and the pools that each method runs."""

from abc import abstractmethod
from functools import partial

import cv2
import numpy as np

from raypipe.actors.field.stage import FieldStage
from raypipe.actors.geometry.crossings import settle_crossings
from raypipe.actors.geometry.graph import Graph, build_graph
from raypipe.actors.geometry.stage import GeometryStage
from raypipe.actors.linking import mend
from raypipe.actors.lrv.likelihood import likelihood_ratio
from raypipe.actors.lrv.measures import straight_measures
from raypipe.actors.matched_filter.exploring import Explored, Search, explore
from raypipe.actors.matched_filter.stage import MatchedFilterStage, maps_of
from raypipe.actors.methods.chaining import chain
from raypipe.actors.methods.dense import ratio_maxima, tile_ratio, tiles_of
from raypipe.actors.methods.filters import FilterStage, TiledFilterStage
from raypipe.actors.methods.marks import Marks, cut_of, draw_explored, even_strength, segment
from raypipe.actors.methods.pixels import filtered_points, local_maxima, map_of
from raypipe.actors.methods.wu import pixel_distances
from raypipe.actors.ridge.kalitzin import find_ridges
from raypipe.actors.seeds.stage import SeedStage
from raypipe.actors.stage import Records, Stage
from raypipe.actors.tiles import MAP_TILES
from raypipe.actors.traces import LRV, RESPONSE, RIDGE_DISTANCE, SCORE, SIGMA, WIDTH, Traces, respace, smooth
from raypipe.schemas.papers_model import RATIO_MEASURES, part_of
from raypipe.schemas.papers_records import EXPLORED

_GAP, _REACH = 12.0, 6  # px, as `mend` takes them: suppression leaves a gap at every fork
_LEAST_DISTANCE = 1e-6
_SURE_RATIO, _SURE_SHARE = 30.0, 0.4  # about this share of a sharp photograph's points have such a ratio
_RIM = np.ones((7, 7), np.uint8)


class ExploringStage(Stage):
    needs = ("seeds", "scale_space", "filtered")
    makes = ("explored",)

    def __call__(self, records: Records) -> Records:
        settings = self.settings
        reach = settings.search_degrees, settings.search_scales, settings.search_pixels
        explored = explore(
            records["scale_space"]["levels"],
            settings.scales,
            records["seeds"]["pixels"],
            maps_of(records["filtered"]),
            Search(*reach, bool(settings.steered), settings.method == "parallel-edge"),
        )
        return {"explored": EXPLORED(**explored._asdict())}


def within_rim(records: Records) -> np.ndarray:
    """The working image is cut to 0 at the field's rim, and that step would be taken for a vessel."""
    inside = (records["working"]["green"] != 0).view(np.uint8)
    return cv2.erode(cv2.morphologyEx(inside, cv2.MORPH_CLOSE, _RIM), _RIM)


class MarkingStage(Stage):
    makes = ("marks",)

    def __call__(self, records: Records) -> Records:
        marks = self.mark(records)
        return {"marks": marks._replace(strength=marks.strength * within_rim(records)).pack()}

    @abstractmethod
    def mark(self, records: Records) -> Marks: ...

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        return self.model.part(part_of(self.settings.method))


class MaximaStage(MarkingStage):
    needs = ("working", "filtered")

    def mark(self, records: Records) -> Marks:
        response, normals, _ = maps_of(records["filtered"])
        pixels = local_maxima(response, normals)
        return Marks.thin(map_of(response.shape, pixels, response.take(pixels)))


class DenseRatioStage(MarkingStage):
    needs = ("working", "filtered")

    def mark(self, records: Records) -> Marks:
        ratio = self.ratio(records)
        pixels = ratio_maxima(ratio, maps_of(records["filtered"]).normal)
        return Marks.thin(map_of(ratio.shape, pixels, ratio.take(pixels)))

    def ratio(self, records: Records) -> np.ndarray:
        tiles = list(tiles_of(records["working"]["green"], maps_of(records["filtered"])))
        of_tile = partial(tile_ratio, self.arrays, RATIO_MEASURES[self.settings.method])
        return np.concatenate(list(MAP_TILES.get()(of_tile, tiles)))


class TracedStage(MarkingStage):
    needs = ("working", "explored")

    def mark(self, records: Records) -> Marks:
        green = records["working"]["green"]
        explored = records["explored"].unpack(Explored)
        values = explored.points[:, RESPONSE]
        if self.settings.method in RATIO_MEASURES:
            values = likelihood_ratio(straight_measures(green, explored.points.copy()), self.arrays)
        return Marks.thin(draw_explored(explored, values, green.shape))


class DescriptorStage(MarkingStage):
    needs = ("working",)

    def mark(self, records: Records) -> Marks:
        green = records["working"]["green"]
        ridges, normals = find_ridges(green, self.settings.ridge_sigma, self.settings.ridge_epsilon)
        field = np.flatnonzero(green)
        distances, candidates = pixel_distances(green, normals, field, self.arrays)
        return Marks(map_of(green.shape, field, candidates / np.maximum(distances, _LEAST_DISTANCE)), ridges)


class ChainingStage(Stage):
    """Decides on the marks and chains them. It adds the ratio or the distance, if the method had none."""

    needs = ("working", "response", "marks")
    makes = ("verified",)

    def __call__(self, records: Records) -> Records:
        settings, green = self.settings, records["working"]["green"]
        marks, maps = records["marks"].unpack(Marks), maps_of(records["response"])
        components, kept = segment(marks.strength, cut_of(self.model, settings), settings)
        offsets, pixels = chain(kept.take(components) & marks.central)
        traces = Traces(offsets, filtered_points(maps, pixels))
        points, strength = traces.points, marks.strength.take(pixels)
        points[:, SCORE] = strength / (strength + even_strength(self.model, settings.method))
        points[:, WIDTH] = smooth(traces, 2 * np.where(points[:, RESPONSE] > 0, points[:, SIGMA], 0.5), 4)
        if settings.method in RATIO_MEASURES:
            points[:, LRV] = strength
        else:
            points[:, LRV] = likelihood_ratio(
                straight_measures(green, points), self.model.part(part_of("lrv"))
            )
        if settings.method == "ridge":
            points[:, RIDGE_DISTANCE] = 1 / strength
        else:
            gaussians = self.model.part(part_of("ridge"))
            points[:, RIDGE_DISTANCE], _ = pixel_distances(green, maps.normal, pixels, gaussians)
        return {"verified": respace(traces).pack()}


class PublishedGeometryStage(GeometryStage):
    """The method has decided, so nothing more is dropped for being faint or short."""

    def connect(self, traces: Traces, shape: tuple[int, int]) -> tuple[Traces, Graph]:
        traces = mend(traces, shape, _GAP, _REACH)
        return traces, settle_crossings(traces, build_graph(traces, shape, scrap=2))

    def credit(self, traces: Traces) -> float:
        """Most of these methods trace noise too, but little of it has a high ratio."""
        sure = np.count_nonzero(traces.points[:, LRV] > _SURE_RATIO)
        return min(sure / max(_SURE_SHARE * len(traces.points), 1), 1)


def published_pools(method: str) -> list[tuple[type[Stage], ...]]:
    last = (ChainingStage, PublishedGeometryStage)
    if method == "ridge":
        return [(FieldStage,), (TiledFilterStage,), (DescriptorStage,), last]
    tiled = method in ("lrv", "lrv-confidence", "matched-filter")
    filters = (TiledFilterStage,) if tiled else (MatchedFilterStage, FilterStage)
    if method in ("lrv-trace", "parallel-edge"):
        return [(FieldStage, SeedStage), filters, (ExploringStage,), (TracedStage,), last]
    return [(FieldStage,), filters, (DenseRatioStage if method in RATIO_MEASURES else MaximaStage,), last]
