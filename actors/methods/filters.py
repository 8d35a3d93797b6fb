"""The stages that give the response, direction and scale on which each of the papers' methods builds."""

from collections.abc import Callable
from functools import partial

import numpy as np

from raypipe.actors.matched_filter.exhaustive import exhaustive_filter
from raypipe.actors.matched_filter.filtering import Response, matched_filter
from raypipe.actors.methods.hessian_measures import frangi, lindeberg
from raypipe.actors.scale_space import SIGMAS, scale_space
from raypipe.actors.stage import Records, Stage
from raypipe.actors.tiles import MAP_TILES, cut_in_pairs
from raypipe.schemas.record import Record
from raypipe.schemas.records import RESPONSE
from raypipe.schemas.settings import Settings

_HALO = 32  # px: the reach of all the scale space's kernels in turn, and then of the filter


class FilterStage(Stage):
    needs = ("scale_space", "response")
    makes = ("filtered",)

    def __call__(self, records: Records) -> Records:
        levels = records["scale_space"]["levels"]
        return {"filtered": _filtered(self.settings, records["response"], lambda: levels)}


class TiledFilterStage(Stage):
    """For the methods that have no other use for the scale space, which can then stay with each tile."""

    needs = ("working",)
    makes = ("response", "filtered")

    def __call__(self, records: Records) -> Records:
        green = records["working"]["green"]
        tiles = [(green[rows], own) for rows, own in cut_in_pairs(len(green), _HALO)]
        found = MAP_TILES.get()(partial(_tile_response, self.settings.tile_size), tiles)
        response = RESPONSE(**Response(*map(np.concatenate, zip(*found, strict=True)))._asdict())
        return {
            "response": response,
            "filtered": _filtered(self.settings, response, lambda: scale_space(green)),
        }


def _tile_response(tile_size: int, tile: tuple[np.ndarray, slice]) -> list[np.ndarray]:
    green, own = tile
    return [part[own] for part in matched_filter(scale_space(green), tile_size)]


def _filtered(settings: Settings, response: Record, levels: Callable[[], np.ndarray]) -> Record:
    """`response` is the steered matched filter's at every scale."""
    used = np.s_[: settings.scales]
    if settings.method in ("frangi", "lrv-frangi"):
        maps = frangi(levels()[used], settings.beta, settings.norm_share)
    elif settings.method == "lindeberg":
        maps = lindeberg(levels()[used])
    elif settings.steered is False and settings.method != "lrv-trace":
        maps = exhaustive_filter(levels()[used], settings.orientations)
    elif settings.scales < len(SIGMAS):
        maps = matched_filter(levels()[used], settings.tile_size)
    else:
        return response
    return RESPONSE(**maps._asdict())
