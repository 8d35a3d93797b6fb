"""Reads model files."""

import functools
from pathlib import Path

from raypipe.schemas.model import Model, ModelError

SHIPPED = Path(__file__).with_name("default-model.npz")


def load_model(path: Path | None = None) -> Model:
    """The model in a file that `raypipe train` wrote, or the one that the package ships."""
    path = Path(path or SHIPPED)
    try:
        status = path.stat()
        return _load(path.absolute(), status.st_mtime_ns, status.st_size)
    except OSError as error:
        raise ModelError(f"cannot read the model {path}: {error.strerror}") from error
    except ModelError as error:
        raise ModelError(f"{path}: {error}") from error


@functools.lru_cache(maxsize=4)
def _load(path: Path, *stamp: int) -> Model:
    with path.open("rb") as file:
        return Model.read(file)
