"""The model file: a NumPy `.npz` archive of plain arrays, without pickle."""

import hashlib
import io
import zipfile
import zlib
from dataclasses import dataclass
from typing import IO, Any

import numpy as np

FORMAT_VERSION = 1
MOST_BYTES = 100_000_000  # unpacked; the shipped model has under one million


def _network(name: str, inputs: int, layers: int) -> dict[str, tuple[int | str, ...]]:
    return {
        f"{name}/input": (inputs, name),
        f"{name}/input_bias": (name,),
        f"{name}/hidden": (layers, f"3 {name}", name),
        f"{name}/hidden_bias": (layers, name),
        f"{name}/output": (name, 16),
        f"{name}/output_bias": (16,),
    }


# Every array is float32. A name stands for that network's channels, which are a multiple of 16.
SHAPES: dict[str, tuple[int | str, ...]] = {
    "decision/threshold": (),
    "lrv/boundaries": (6, 5),
    "lrv/counts": (2, *[6] * 6),
    "lrv/ratio": (6,) * 6,
    "ridge/means": (12, 19),
    "ridge/whitening": (12, 19, 32),
    **_network("screen", inputs=40, layers=4),
    **_network("verifier", inputs=68, layers=7),
}


class ModelError(ValueError):
    """The file is not a model that this release can use."""


@dataclass(frozen=True)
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
    def read(cls, file: IO[bytes]) -> "Model":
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
        if version != FORMAT_VERSION:
            raise ModelError(f"model format {version} needs a newer raypipe; this one reads {FORMAT_VERSION}")
        _check(arrays)
        return cls(arrays)


def _check(arrays: dict[str, np.ndarray]) -> None:
    """Kernels trust these shapes."""
    if missing := SHAPES.keys() - arrays.keys():
        raise ModelError(f"the model lacks {min(missing)}")
    sizes: dict[int | str, int] = {}
    for network in ("screen", "verifier"):
        channels = max(arrays[f"{network}/input_bias"].size // 16, 1) * 16
        sizes |= {network: channels, f"3 {network}": 3 * channels}
    for name, shape in SHAPES.items():
        array, expected = arrays[name], tuple(sizes.get(side, side) for side in shape)
        if array.shape != expected or array.dtype != np.float32:
            raise ModelError(f"{name} is {array.dtype} {array.shape}, not float32 {expected}")
        if not np.isfinite(array).all():
            raise ModelError(f"{name} holds values that are not finite")
