"""The one place that starts Ray, or connects to it.

Ray's defaults listen on every interface and ask cloud metadata addresses where they are running.
Embedded Ray listens on loopback, demands a token and contacts nothing. That takes some of Ray's
private names, so its version is bounded and a test watches the system calls.
"""

import logging
import os
import secrets
import shutil
import signal
import sys
import tempfile
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, chdir, contextmanager, suppress
from pathlib import Path
from unittest.mock import patch

import psutil
from filelock import FileLock

from raypipe.errors import RunError

EMBEDDED_ENVIRONMENT = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # selects loopback, on Linux too
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # or `uv run` uploads the working folder
    "RAY_AUTH_MODE": "token",
    "RAY_task_events_report_interval_ms": "0",  # a history of calls, which grows and which nothing reads
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "NUMBA_NUM_THREADS": "1",
}
FOLDER_PREFIX = "raypipe-"
MAX_FOLDER_BYTES = 36  # Ray's sockets live in the folder, and their paths are limited
STORE_BYTES_PER_CORE = 2**29


@contextmanager
def ray_session(address: str | None = None, cores: int | None = None) -> Iterator[None]:
    """Ray for the length of the block: the host program's, else the one at `address`, else an embedded one.

    An embedded one has the cores that this process may use, or `cores` if that is more.
    """
    if "ray" in sys.modules and sys.modules["ray"].is_initialized():
        yield
    else:
        with _remote(address) if address else _embedded(cores or 1):
            yield


@contextmanager
def _remote(address: str) -> Iterator[None]:
    import ray

    try:
        _init(Path(sys.prefix), address=address)
    except (ConnectionError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
        raise RunError(f"cannot connect to Ray at {address}: {error}") from error
    try:
        yield
    finally:
        ray.shutdown()


@contextmanager
def _embedded(least_cores: int) -> Iterator[None]:
    with ExitStack() as stack:
        folder = stack.enter_context(_private_folder())
        stack.callback(_reload_authentication)
        stack.enter_context(_environment({**EMBEDDED_ENVIRONMENT, "RAY_AUTH_TOKEN": secrets.token_hex(32)}))
        import ray
        from ray._private import node, ray_constants, utils

        # The host program may have imported Ray already, which is when it reads these.
        _reload_authentication()
        stack.enter_context(
            patch.multiple(ray_constants, ENABLE_RAY_CLUSTER=False, RAY_ENABLE_UV_RUN_RUNTIME_ENV=False)
        )
        stack.callback(_stop, folder)
        cores = max(least_cores, min(utils.get_num_cpus(True), len(_affinity())))
        # The API server is what asks the metadata addresses. The monitors serve an autoscaler and log echo.
        unwanted = ("start_api_server", "start_monitor", "start_log_monitor")
        with patch.multiple(node.Node, **dict.fromkeys(unwanted, lambda *_, **__: None)):
            _init(
                folder,
                address="local",
                num_cpus=cores,
                num_gpus=0,
                resources={"TPU": 0},
                include_dashboard=False,
                object_store_memory=min(
                    cores * STORE_BYTES_PER_CORE, ray._common.utils.get_system_memory() // 4
                ),
                _temp_dir=str(folder),
            )
        yield


def _init(neutral_folder: Path, **options: object) -> None:
    """`ray.init`, in silence, and leaving the program's SIGTERM handler alone.

    Ray puts the working folder first on its workers' import path, where any `raypipe/` or `numpy.py`
    of the user's would win. So it is shown another.
    """
    import ray

    with (
        chdir(neutral_folder),
        patch("ray._private.utils.set_sigterm_handler"),
        warnings.catch_warnings(action="ignore"),
    ):
        ray.init(logging_level=logging.ERROR, log_to_driver=False, **options)  # type: ignore[arg-type]


def _affinity() -> list[int]:
    process = psutil.Process()
    return process.cpu_affinity() if hasattr(process, "cpu_affinity") else list(range(os.cpu_count() or 1))


def _reload_authentication() -> None:
    from ray._raylet import AuthenticationTokenLoader, Config

    Config.initialize("")
    AuthenticationTokenLoader.instance().reset_cache()


@contextmanager
def _environment(values: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values:
            os.environ.pop(name, None)
        os.environ.update(before)


@contextmanager
def _private_folder() -> Iterator[Path]:
    """A temporary folder. Those that killed runs left behind, which nobody holds any more, are removed."""
    parent = Path(tempfile.gettempdir())
    if len(os.fsencode(parent / f"{FOLDER_PREFIX}12345678")) > MAX_FOLDER_BYTES:
        parent = Path("/tmp")
    for lock in parent.glob(f"{FOLDER_PREFIX}*/raypipe-ray.lock"):
        with suppress(OSError), FileLock(lock, timeout=0):
            shutil.rmtree(lock.parent)
    with (
        tempfile.TemporaryDirectory(prefix=FOLDER_PREFIX, dir=parent, ignore_cleanup_errors=True) as folder,
        FileLock(Path(folder, "new.lock"), thread_local=False),
    ):
        Path(folder, "new.lock").rename(Path(folder, "raypipe-ray.lock"))  # visible only once it is held
        yield Path(folder)


def _stop(folder: Path) -> None:
    """End every process of the embedded Ray, even one that only half started."""
    import ray

    with _uninterrupted():
        family = []
        for child in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                if any(str(folder) in word for word in child.cmdline()):
                    family += [child, *child.children(recursive=True)]
        ray.shutdown()
        for process in family:
            with suppress(psutil.Error):
                process.kill()


@contextmanager
def _uninterrupted() -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    with ExitStack() as stack:
        for number in (signal.SIGINT, signal.SIGTERM):
            stack.callback(signal.signal, number, signal.signal(number, signal.SIG_IGN))
        yield
