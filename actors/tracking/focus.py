"""Makes two photographs that lie over each other equally sharp.

Focus and resolution widen thin vessels. They also fade them more than wide ones, which shows by how much.
"""

import cv2
import numpy as np
from scipy.optimize import brentq, least_squares

from raypipe.actors.tracking.centerlines import Centerlines, Sight
from raypipe.actors.tracking.gauging import FEWEST_FOR_BLUR, Shading, shade

_VARIED = 1.3  # wide vessels over thin ones, for their fading to tell the blur
_MOST_SOFTENING = 3.0  # working px
_STRAY = 0.05  # of the median contrast: a piece that misses the fit by far more, as at the rim, is ignored


def equally_sharp(first: Sight, second: Sight, pieces: Centerlines) -> tuple[Sight, Sight]:
    """With the sharper one softened."""
    widths = pieces.widths[:, 0]

    def softened(variance: float) -> tuple[Sight, Sight]:
        """A positive variance, in px², softens the first photograph, and a negative one the second."""
        return (
            first._replace(pixels=blurred(first.pixels, variance)),
            second._replace(pixels=blurred(second.pixels, -variance)),
        )

    def fading(variance: float) -> float:
        before, after = (shade(sight.pixels, pieces) for sight in softened(variance))
        return _fading_by_blur(before, after, widths)

    if len(widths) < 2 * FEWEST_FOR_BLUR or np.quantile(widths, 0.85) < _VARIED * np.quantile(widths, 0.2):
        return first, second
    start = fading(0)
    most = np.sign(start) * (_MOST_SOFTENING / first.summary["scale"]) ** 2
    return softened(brentq(fading, 0, most, xtol=abs(most) / 500) if start * fading(most) < 0 else 0)


def blurred(pixels: np.ndarray, variance: float) -> np.ndarray:
    return cv2.GaussianBlur(pixels, (0, 0), np.sqrt(variance)) if variance > 0 else pixels


def _fading_by_blur(before: Shading, after: Shading, widths: np.ndarray) -> float:
    """Of the share of their contrast that the pieces have lost, the part that goes as 1 / width².

    Haze and tone curves take their shares too: one from all pieces, more from the deep ones, and more
    where they brighten the background most. Wide vessels are deep and lie in the bright middle of the
    field, so these would pass for focus if they were not fitted beside it.
    """
    losses, contrasts = before.contrasts - after.contrasts, (before.contrasts + after.contrasts) / 2
    brightening = np.log(after.backgrounds / before.backgrounds)
    causes = [(np.median(widths) / widths) ** 2, np.ones_like(widths), contrasts, brightening]
    terms = (contrasts * causes).T
    stray = _STRAY * np.median(contrasts)
    fit = least_squares(
        lambda shares: terms @ shares - losses, [0] * len(causes), loss="cauchy", f_scale=stray
    )
    return float(fit.x[0])
