"""Maps from one image's pixels to another's."""

from typing import NamedTuple

import numpy as np

from raypipe.actors.tracking.centerlines import Centerlines

SIMILAR, AFFINE, QUADRATIC = 2, 3, 6
"""Numbers of complex coefficients. The last has the twelve real ones that the retina's curve calls for."""
_POWERS = ((0, 0), (1, 0), (0, 1), (2, 0), (1, 1), (0, 2))


class Motion(NamedTuple):
    """A point p of one image is at c' + shift + zoom · R(rotation) (p − c) in the other, with c and c' their
    centres. The rotation is in degrees from +x towards +y."""

    shift_x: float
    shift_y: float
    rotation: float
    zoom: float


class Warp(NamedTuple):
    """A polynomial in z and its conjugate, with z = (position − origin) / unit."""

    origin: complex
    unit: float
    coefficients: np.ndarray

    @classmethod
    def similar(cls, places: np.ndarray, shift: complex = 0, factor: complex = 1) -> Warp:
        """p → shift + factor · p, with terms that are of one size on these places."""
        origin = complex(places.mean())
        unit = float(np.sqrt(np.mean(np.abs(places - origin) ** 2)))
        return cls(origin, unit, np.array([shift + factor * origin, factor * unit], complex))

    @classmethod
    def through(cls, places: np.ndarray, new_places: np.ndarray, count: int) -> Warp:
        """The least-squares map of `count` coefficients."""
        warp = cls.similar(places).widened(count)
        return warp._replace(coefficients=np.linalg.lstsq(warp.terms(places), new_places)[0])

    def widened(self, count: int) -> Warp:
        """The same map, with room for `count` coefficients."""
        return self._replace(coefficients=np.pad(self.coefficients, (0, count - len(self.coefficients))))

    def terms(self, places: np.ndarray) -> np.ndarray:
        z = (places - self.origin) / self.unit
        powers = _POWERS[: len(self.coefficients)]
        return np.stack([z**plain * z.conj() ** mirrored for plain, mirrored in powers], axis=-1)

    def __call__(self, places: np.ndarray) -> np.ndarray:
        if len(self.coefficients) == SIMILAR:  # several times for each frame, so worth a short cut
            return self.coefficients[0] + self.factor * (places - self.origin)
        return np.einsum("...i,i", self.terms(places), self.coefficients)

    def carry(self, lines: Centerlines) -> Centerlines:
        places = self(lines.places)
        tangents = self(lines.places + lines.tangents) - places
        return Centerlines(places, tangents / np.abs(tangents), lines.widths * self.zoom)

    @property
    def factor(self) -> complex:
        return complex(self.coefficients[1] / self.unit)

    @property
    def zoom(self) -> float:
        return abs(self.factor)

    def motion(self, centre: complex, new_centre: complex) -> Motion:
        shift = complex(self(np.array(centre)) - new_centre)
        return Motion(shift.real, shift.imag, float(np.angle(self.factor, deg=True)), self.zoom)
