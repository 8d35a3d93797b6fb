"""The model file: a NumPy `.npz` archive of plain arrays, without pickle."""

import hashlib
import io
import zipfile
from dataclasses import dataclass

import numpy as np

FORMAT_VERSION = 1


class ModelError(ValueError):
    """The bytes are not a model that this release can use."""


@dataclass(frozen=True)
class Model:
    """Read-only arrays, named `part/array`."""

    arrays: dict[str, np.ndarray]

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
    def from_bytes(cls, data: bytes) -> "Model":
        try:
            arrays = dict(np.lib.npyio.NpzFile(io.BytesIO(data), allow_pickle=False))
            arrays.pop("format_version")
        except (zipfile.BadZipFile, KeyError, ValueError) as error:
            raise ModelError("not a raypipe model file") from error
        return cls(arrays)
