"""The papers' measures at every pixel of a photograph, to use in other algorithms. Ray is not used."""

from typing import Any, Literal

import cv2
import numpy as np

from raypipe.actors.field.stage import frame_of
from raypipe.actors.lrv.measures import NAMES
from raypipe.actors.matched_filter.stage import maps_of
from raypipe.actors.methods.dense import tile_measures, tiles_of
from raypipe.actors.methods.marks import Marks
from raypipe.actors.methods.pixels import points_at
from raypipe.actors.methods.stages import DenseRatioStage, within_rim
from raypipe.actors.pools import records_until
from raypipe.actors.ridge.radius import ESTIMATORS, estimate_radius
from raypipe.actors.sampling import green_of
from raypipe.actors.scale_space import SIGMAS, scale_space
from raypipe.actors.stage import Records
from raypipe.extraction import ImageLike, ModelLike, as_decoded, as_model
from raypipe.schemas.papers_model import RATIO_MEASURES
from raypipe.schemas.settings import Settings

_DENSE = ("lrv", "lrv-frangi", "lrv-confidence", "matched-filter", "frangi", "lindeberg")
_BORDER = 2  # px of padding: the Hessian of the coarser scales reads so far


def vesselness(
    image: ImageLike, method: str = "lrv", *, model: ModelLike = None, **settings: Any
) -> np.ndarray:
    """A method's measure before suppression: float32 (rows, columns), larger on vessels and never negative.

    `image`, `model` and the other keywords are as in `extract`.
    """
    pixels, loaded, chosen = as_decoded(image).pixels, as_model(model), _dense_settings(method, settings)
    records = records_until("filtered", pixels, loaded, chosen)
    if method in RATIO_MEASURES:
        plane = DenseRatioStage(loaded, chosen).ratio(records)
    else:
        plane = maps_of(records["filtered"]).response
    return _carry(plane * within_rim(records), records, pixels)


def measures(image: ImageLike, method: str = "lrv", **settings: Any) -> dict[str, np.ndarray]:
    """The six measures of Sofka and Stewart's section IV by name, each float32 (rows, columns).

    With them come the vessel's `direction`, in radians from +x to +y below π, and its `sigma` in px. All
    are 0 where the response is not positive.
    """
    pixels = as_decoded(image).pixels
    records = records_until("filtered", pixels, as_model(None), _dense_settings(method, settings))
    green, maps = records["working"]["green"], maps_of(records["filtered"])
    values = np.concatenate([tile_measures(tile)[1] for tile in tiles_of(green, maps)])
    found = maps.response > 0
    direction = np.radians((maps.normal[found].astype(int) + 90) % 180)
    sigma = np.take(SIGMAS, maps.level[found]) / frame_of(records["field"]).scale
    inside, out = within_rim(records), {}
    for name, column in zip((*NAMES, "direction", "sigma"), (*values.T, direction, sigma), strict=True):
        plane = np.zeros(green.shape, np.float32)
        plane[found] = column
        out[name] = _carry(plane * inside, records, pixels, cv2.INTER_NEAREST)
    return out


def ridge_distance(image: ImageLike, *, model: ModelLike = None, **settings: Any) -> np.ndarray:
    """Wu's equation 24: float32 (rows, columns), small on vessels, and infinite off the candidates."""
    pixels = as_decoded(image).pixels
    records = records_until("marks", pixels, as_model(model), Settings(method="ridge", **settings))
    with np.errstate(divide="ignore"):
        return 1 / _carry(records["marks"].unpack(Marks).strength, records, pixels, cv2.INTER_NEAREST)


def radius(image: ImageLike, estimator: Literal["curvature", "matched-filter"] = "curvature") -> np.ndarray:
    """The deviation in px of a dark vessel's Gaussian profile, by Wu's section 2.2 or 2.1.

    It is float32 (rows, columns), from the green values as they are, and right only at a vessel's centre.
    It is NaN where the image curves upwards at no scale.
    """
    if estimator not in ESTIMATORS:
        raise ValueError(f"estimator must be {' or '.join(ESTIMATORS)}, not {estimator!r}")
    pixels, (power, radii) = as_decoded(image).pixels, ESTIMATORS[estimator]
    green = np.pad(green_of(pixels).astype(np.float32), _BORDER, "edge")
    levels = scale_space(green - green.mean())
    indices, responses = estimate_radius(levels, points_at(np.arange(green.size), green.shape[1]), power)
    found = np.where(responses > 1e-3, radii.astype(np.float32)[indices], np.nan).reshape(green.shape)
    return found[_BORDER:-_BORDER, _BORDER:-_BORDER]


def _dense_settings(method: Any, settings: dict[str, Any]) -> Settings:
    if method not in _DENSE:
        raise ValueError(f"method must be one of {', '.join(_DENSE)}, not {method!r}")
    return Settings(method=method, **settings)


def _carry(
    plane: np.ndarray, records: Records, pixels: np.ndarray, how: int = cv2.INTER_LINEAR
) -> np.ndarray:
    """From the working image to the photograph's pixels."""
    affine = frame_of(records["field"]).affine()
    return cv2.warpAffine(plane, affine, pixels.shape[1::-1], flags=how | cv2.WARP_INVERSE_MAP)
