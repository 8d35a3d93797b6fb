"""Reads model files."""

import functools
from pathlib import Path

from raypipe import storage
from raypipe.manifest import read_manifest
from raypipe.schemas.model import GROUPS, Model, ModelError

SHIPPED = Path(__file__).with_name("default-model.npz")
SCREENED = Path(__file__).with_name("screened-model.npz")
FORMERLY_SHIPPED = (
    SCREENED,
    *(SHIPPED.with_name(f"default-{first}-model.npz") for first in ("0.2", "0.5", "0.6", "0.7")),
)


def load_model(path: Path | None = None, results: str | None = None) -> Model:
    """The model in a file that `raypipe train` wrote. The package's own stands in for the groups it lacks.

    For a `results` folder that is the one that began it, so that all its rows stay comparable.
    """
    shipped = _shipped_for(results) if results else SHIPPED
    path = Path(path or shipped)
    try:
        status = path.stat()
        return _load(path.absolute(), shipped, status.st_mtime_ns, status.st_size)
    except OSError as error:
        raise ModelError(f"cannot read the model {path}: {error.strerror}") from error
    except ModelError as error:
        raise ModelError(f"{path}: {error}") from error


def _shipped_for(results: str) -> Path:
    stored = read_manifest(storage.absolute(results))
    wanted = stored and stored.get("model_sha256")
    matching = (path for path in (SHIPPED, *FORMERLY_SHIPPED) if wanted and _read(path).digest() == wanted)
    return next(matching, SHIPPED)


@functools.lru_cache(maxsize=4)
def _load(path: Path, shipped: Path, *stamp: int) -> Model:
    model = _read(path)
    for group in GROUPS:
        if group not in model.groups():
            stand_in = shipped if group == "default" else shipped.with_name(f"{group}-model.npz")
            model = Model(model.arrays | _read(stand_in).arrays)
    return model


def _read(path: Path) -> Model:
    with path.open("rb") as file:
        return Model.read(file)
