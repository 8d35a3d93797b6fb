"""How numba kernels are compiled and where they are cached."""

import atexit
import functools
import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import platformdirs

# Kernels fill arrays that their wrappers allocate. Without numba's runtime they count no references,
# which makes small helpers free to call and shortens compilation.
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"contract"}, "_nrt": False}
_PACKAGE = Path(__file__).parent


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls, and keep the machine code on disk."""
    compiled = numba.njit(no_cfunc_wrapper=True, **_OPTIONS)(function)
    theirs = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = str(_cache_folder(Path(function.__code__.co_filename).parent))
    try:
        compiled.enable_caching()
    finally:
        numba.config.CACHE_DIR = theirs
    return compiled


def inlined(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call."""
    return numba.njit(forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)(function)


def is_cached(kernel_set: str) -> bool:
    """Whether `compile_kernels` has finished for this source."""
    return _marker(kernel_set).exists()


def mark_cached(kernel_set: str) -> None:
    marker = _marker(kernel_set)
    marker.parent.mkdir(parents=True, exist_ok=True)
    marker.touch()


def _marker(kernel_set: str) -> Path:
    stamps = [(str(path), path.stat().st_mtime) for path in sorted(_PACKAGE.rglob("*.py"))]
    digest = hashlib.sha256(repr((stamps, numba.__version__)).encode())
    return _cache_folder(_PACKAGE) / f"{kernel_set}-{digest.hexdigest()[:16]}"


@functools.cache
def _cache_folder(stage: Path) -> Path:
    """Numba notices only changes in a kernel's own file, so the name covers all that it may inline."""
    digest = hashlib.sha256(str(numba.config.BOUNDSCHECK).encode())
    for source in sorted({*_PACKAGE.glob("*.py"), *stage.glob("*.py")}):
        digest.update(source.read_bytes())
    return _cache_root() / digest.hexdigest()[:16]


@functools.cache
def _cache_root() -> Path:
    """Never the package's own folder. With no writable home, a temporary one serves this program's actors."""
    root = Path(numba.config.CACHE_DIR or platformdirs.user_cache_dir("raypipe"))
    try:
        root.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=root).close()
    except OSError:
        root = Path(tempfile.mkdtemp(prefix="raypipe-kernels-"))
        os.environ["NUMBA_CACHE_DIR"] = str(root)
        atexit.register(shutil.rmtree, root, ignore_errors=True)
    return root
