"""`raypipe.json`: how a results folder was made, and whether a run may add to it."""

import json
from dataclasses import asdict
from importlib.metadata import version
from typing import Any

from raypipe import storage
from raypipe.errors import RunError
from raypipe.schemas.results import FOLDERS, FORMAT_VERSION, MANIFEST
from raypipe.schemas.settings import Settings

Manifest = dict[str, Any]


def new_manifest(model_digest: str, settings: Settings, tables: list[str], root: str) -> Manifest:
    return {
        "format_version": FORMAT_VERSION,
        "raypipe_versions": [version("raypipe")],
        "model_sha256": model_digest,
        "settings": asdict(settings),
        "tables": sorted(tables),
        "picture_root": root,
    }


def reconcile(folder: str, wanted: Manifest) -> Manifest:
    """The folder's manifest once this run has joined it. Raise if the run's rows would not belong there."""
    if not storage.exists(f"{folder}/{MANIFEST}"):
        for name in FOLDERS:
            if storage.exists(f"{folder}/{name}"):
                raise RunError(f"{folder} is not a results folder, yet holds `{name}`; choose another --out")
        return wanted
    try:
        stored = json.loads(storage.read(f"{folder}/{MANIFEST}"))
        if stored["format_version"] > FORMAT_VERSION:
            raise RunError(f"{folder} has format {stored['format_version']}, which needs a newer raypipe")
        was, now = _choices(stored), _choices(wanted)
        versions = list(dict.fromkeys(stored["raypipe_versions"] + wanted["raypipe_versions"]))
    except (ValueError, KeyError, TypeError) as error:
        raise RunError(f"{folder}/{MANIFEST} is damaged, or is not raypipe's") from error
    if changes := [f"{name} {was[name]}, not {now.get(name)}" for name in was if was[name] != now.get(name)]:
        raise RunError(f"{folder} was made with {'; '.join(changes)}. Use the same, or choose another --out")
    return stored | {"raypipe_versions": versions}


def _choices(manifest: Manifest) -> dict[str, Any]:
    """Whatever decides the rows. A setting that a folder predates had its default."""
    settings = asdict(Settings()) | manifest["settings"]
    del settings["tile_size"]
    return {"model": manifest["model_sha256"][:16], "tables": ",".join(manifest["tables"]), **settings}
