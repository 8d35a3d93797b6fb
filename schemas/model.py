"""The model file: a NumPy `.npz` archive of plain arrays, without pickle."""

import hashlib
import io
import zipfile
import zlib
from dataclasses import dataclass
from typing import IO, Any

import numpy as np

from raypipe.schemas import anatomy_model, papers_model
from raypipe.schemas.shapes import Shapes, network

FORMAT_VERSION = 3
MOST_BYTES = 100_000_000  # unpacked; the shipped model has under one million

# The learned filter's layers in order: (window rows, window columns, inputs, outputs). `down` halves the map,
# and `up` doubles it and adds the map that was left there.
FILTER_LAYERS = {
    "enter": (3, 3, 8, 32),
    "down1": (2, 2, 32, 32),
    "mix1": (3, 3, 32, 32),
    "mix2": (3, 3, 32, 32),
    "mix3": (3, 3, 32, 32),
    "down2": (2, 2, 32, 64),
    "mix4": (3, 3, 64, 64),
    "mix5": (3, 3, 64, 64),
    "up2": (1, 1, 64, 4 * 32),
    "mix6": (3, 3, 32, 32),
    "up1": (1, 1, 32, 4 * 32),
    "leave": (3, 3, 32, 16),
}

_STATISTICS: Shapes = {
    "decision/threshold": (),
    "lrv/boundaries": (6, 5),
    "lrv/counts": (2, *[6] * 6),
    "lrv/ratio": (6,) * 6,
    "ridge/means": (12, 19),
    "ridge/whitening": (12, 19, 32),
}

GROUPS: dict[str, Shapes] = {
    "default": {
        **_STATISTICS,
        **{f"filter/{name}": shape for name, shape in FILTER_LAYERS.items()},
        **{f"filter/{name}_bias": shape[-1:] for name, shape in FILTER_LAYERS.items()},
        **network("verifier", inputs=46, layers=4),
    },
    "papers": papers_model.SHAPES,
    "anatomy": anatomy_model.SHAPES,
}
"""Arrays that are trained together. A file holds one or more of these groups, each whole."""

# Format 2 does without these, and so without a review of the whole image.
_REVIEW: Shapes = {"review/shift": (3,), "review/least_worth": ()}
_REVIEWED_GROUPS = GROUPS | {"default": GROUPS["default"] | _REVIEW}

# Format 1 has a screen over the matched filter's traces, where format 2 has the learned filter.
_SCREENED_GROUPS = GROUPS | {
    "default": _STATISTICS | network("screen", inputs=40, layers=4) | network("verifier", inputs=68, layers=7)
}


class ModelError(ValueError):
    """The file is not a model that this release can use."""


@dataclass(frozen=True, eq=False)
class Model:
    """Read-only arrays, named `part/array`."""

    arrays: dict[str, np.ndarray]

    def __post_init__(self) -> None:
        for array in self.arrays.values():
            array.flags.writeable = False

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self.arrays,)

    def part(self, name: str) -> dict[str, np.ndarray]:
        prefix = f"{name}/"
        return {key.removeprefix(prefix): a for key, a in self.arrays.items() if key.startswith(prefix)}

    @property
    def is_screened(self) -> bool:
        return "screen/input" in self.arrays

    def shapes(self, group: str) -> Shapes:
        if self.is_screened:
            return _SCREENED_GROUPS[group]
        return (_REVIEWED_GROUPS if _REVIEW.keys() & self.arrays.keys() else GROUPS)[group]

    def groups(self) -> list[str]:
        return [group for group in GROUPS if self.shapes(group).keys() & self.arrays.keys()]

    def only(self, group: str) -> Model:
        return Model({name: array for name, array in self.arrays.items() if name in self.shapes(group)})

    def digest(self) -> str:
        """SHA-256 of the arrays' names and values, in hexadecimal."""
        digest = hashlib.sha256()
        for name, array in sorted(self.arrays.items()):
            digest.update(name.encode() + array.tobytes())
        return digest.hexdigest()

    def to_bytes(self) -> bytes:
        buffer = io.BytesIO()
        np.savez_compressed(buffer, allow_pickle=False, format_version=FORMAT_VERSION, **self.arrays)
        return buffer.getvalue()

    @classmethod
    def read(cls, file: IO[bytes]) -> Model:
        try:
            archive = np.lib.npyio.NpzFile(file, allow_pickle=False)
            too_large = sum(member.file_size for member in zipfile.ZipFile(file).infolist()) > MOST_BYTES
            arrays = (
                {} if too_large else {name: np.asarray(array, order="C") for name, array in archive.items()}
            )
            version = int(arrays.pop("format_version"))
        except (
            zipfile.BadZipFile,
            zlib.error,
            EOFError,
            KeyError,
            MemoryError,
            TypeError,
            ValueError,
        ) as error:
            raise ModelError("not a raypipe model file, or a damaged one") from error
        if version > FORMAT_VERSION:
            raise ModelError(f"model format {version} needs a newer raypipe; this one's is {FORMAT_VERSION}")
        model = cls(arrays)
        for group in model.groups() or ["default"]:
            _check(arrays, model.shapes(group))
        return model


def _check(arrays: dict[str, np.ndarray], shapes: Shapes) -> None:
    """Kernels trust these shapes."""
    if missing := shapes.keys() - arrays.keys():
        raise ModelError(f"the model lacks {min(missing)}")
    sizes: dict[int | str, int] = {}
    for part in (name.removesuffix("/input_bias") for name in shapes if name.endswith("/input_bias")):
        channels = max(arrays[f"{part}/input_bias"].size // 16, 1) * 16
        sizes |= {part: channels, f"3 {part}": 3 * channels}
    for name, shape in shapes.items():
        array, expected = arrays[name], tuple(sizes.get(side, side) for side in shape)
        if array.shape != expected or array.dtype != np.float32:
            raise ModelError(f"{name} is {array.dtype} {array.shape}, not float32 {expected}")
        if not np.isfinite(array).all():
            raise ModelError(f"{name} holds values that are not finite")
