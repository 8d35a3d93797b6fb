"""The one place that starts Ray, or connects to it.

Ray's defaults listen on every interface and ask cloud metadata addresses where they are running.
Embedded Ray listens on loopback, demands a token and contacts nothing. That takes some of Ray's
private names, so its version is bounded and a test watches the system calls.
"""

import logging
import math
import os
import secrets
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, chdir, contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import Mock, patch
from urllib.parse import urlsplit

import psutil

from raypipe import sweeper
from raypipe.errors import RunError

EMBEDDED_ENVIRONMENT = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # selects loopback, on Linux too
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # or `uv run` uploads the working folder
    "RAY_AUTH_MODE": "token",
    "RAY_task_events_report_interval_ms": "0",  # a history of calls, which grows and which nothing reads
    "RAY_enable_metrics_collection": "0",  # nothing scrapes an embedded Ray
    "RAY_event_stats": "0",
    "RAY_free_objects_period_milliseconds": "0",  # at once, so that the store's same few pages are used again
    "RAY_max_direct_call_object_size": "1000000",  # a frame or its tables go in the call, not by the store
    # glibc then reuses one image's arrays for the next, rather than having the kernel clear new pages.
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(2**29),
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "NUMBA_NUM_THREADS": "1",
}
JOB_VARIABLE = "RAY_JOB_CONFIG_JSON_ENV_VAR"  # set for the entry point of a Ray job, and only for that
FOLDER_PREFIX = "raypipe-"
MAX_FOLDER_BYTES = 36  # Ray's sockets live in the folder, and their paths are limited
STORE_BYTES_PER_CORE = 2**29

_job_ids: set[object] = set()


@contextmanager
def ray_session(address: str | None = None, cores: int | None = None) -> Iterator[None]:
    """Ray for the length of the block: the host program's, else the one at `address`, else that of the Ray
    job which this program is, else an embedded one.

    An embedded one has the cores that this process may use, or `cores` if that is more.
    """
    with nullcontext() if _is_running() else _embedded(cores or 1) if is_local(address) else _remote(address):
        yield


def is_local(address: str | None) -> bool:
    """Whether `ray_session` gives a Ray of one node that this process starts: embedded, or the host's."""
    if not _is_running():
        return not (address or JOB_VARIABLE in os.environ)
    import ray

    node = ray._private.worker._global_node
    return bool(node and node.is_head()) and len(ray.nodes()) == 1


def _is_running() -> bool:
    return "ray" in sys.modules and sys.modules["ray"].is_initialized()


@contextmanager
def _remote(address: str | None) -> Iterator[None]:
    import ray

    try:
        _init(Path(sys.prefix), address=address or "auto")
    except (ConnectionError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
        mismatch = "Version mismatch" in str(error)
        remedy = " Use the cluster's versions of Ray and Python here, or submit a Ray job." * mismatch
        raise RunError(f"cannot connect to Ray at {address or 'auto'}: {error}{remedy}") from error
    ended = threading.Event()
    head = ray.get_runtime_context().gcs_address
    threading.Thread(target=_watch_head, args=(head, ended), daemon=True).start()
    try:
        yield
    finally:
        ray.shutdown()
        ended.set()


def _watch_head(address: str, ended: threading.Event) -> None:
    """Ray ends a program whose head stays away, and with the status that means "done, but some failed"."""
    patience_s = float(os.environ.get("RAY_gcs_rpc_server_reconnect_timeout_s", 60)) - 3  # noqa: SIM112
    parts, seen = urlsplit(f"//{address}"), math.inf  # through Ray Client it is never seen
    while not ended.wait(1) and _is_running():
        with suppress(OSError), socket.create_connection((parts.hostname, parts.port or 0), 1):
            seen = time.monotonic()
        if time.monotonic() > seen + patience_s:
            logging.getLogger("raypipe").error(f"Ray's head at {address} is lost. Run again to resume.")
            os._exit(2)


@contextmanager
def _embedded(least_cores: int) -> Iterator[None]:
    with confined() as folder:
        import ray
        from ray._private import node, utils

        cores = max(least_cores, min(utils.get_num_cpus(True), len(_affinity())))
        with ExitStack() as stack:
            stack.callback(ray.shutdown)
            # The monitor serves an autoscaler. And where the dashboard's libraries are installed, the node's
            # agent would load them and serve HTTP.
            with (
                patch.object(node.Node, "start_monitor"),
                patch.object(utils, "get_dashboard_dependency_error", ImportError),
            ):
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


@contextmanager
def confined(**variables: str) -> Iterator[Path]:
    """Nodes that are started in the block listen on loopback, demand a token and contact nothing.

    They must work in the folder that is given, and keep their files there: they are ended by it afterwards.
    """
    with ExitStack() as stack:
        stack.callback(_reload_authentication)
        token = {"RAY_AUTH_TOKEN": secrets.token_hex(32)}
        stack.enter_context(_environment(EMBEDDED_ENVIRONMENT | token | variables))
        folder = stack.enter_context(_swept_folder())
        from ray._private import node, ray_constants, services

        # The host program may have imported Ray already, which is when it reads these.
        _reload_authentication()
        stack.enter_context(
            patch.multiple(ray_constants, ENABLE_RAY_CLUSTER=False, RAY_ENABLE_UV_RUN_RUNTIME_ENV=False)
        )
        # The API server is what asks the metadata addresses. The log monitor echoes the workers' output.
        stack.enter_context(patch.multiple(node.Node, start_api_server=Mock(), start_log_monitor=Mock()))
        stack.enter_context(patch.object(services, "ConsolePopen", partial(_spawn, services.ConsolePopen)))
        yield folder


def _spawn(popen: Callable[..., Any], command: list[str], preexec_fn: object, **options: Any) -> Any:
    """Start one of Ray's processes without running Python between fork and exec.

    That frees what other threads hold, and freeing PyAV's converter there never ends. Ray would use it to
    shield the process from Ctrl-C, which is done here, and to end it with its parent, as the sweeper does.
    """
    with ExitStack() as stack:
        if preexec_fn:
            before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
            stack.callback(signal.pthread_sigmask, signal.SIG_SETMASK, before)
        return popen(command, **options)


def _init(neutral_folder: Path, **options: object) -> None:
    """`ray.init`, in silence, and leaving the program's SIGTERM handler alone.

    Ray puts the working folder first on its workers' import path, where any `raypipe/` or `numpy.py`
    of the user's would win. So it is shown another.
    """
    import ray

    with (
        chdir(neutral_folder),
        patch("ray._private.state.next_job_id", _unused_job_id),
        patch("ray._private.utils.set_sigterm_handler"),
        patch("ray._private.ray_constants.RAY_DISABLE_FAILURE_SIGNAL_HANDLER", True),
        patch("ray._private.worker.listen_error_messages"),  # prints a page for each actor that dies
        warnings.catch_warnings(action="ignore"),
    ):
        ray.init(logging_level=logging.ERROR, log_to_driver=False, **options)  # type: ignore[arg-type]


def _unused_job_id() -> object:
    """Every cluster numbers its jobs from 1, and an object's id is made from its job's. So a reference that
    is left from an earlier cluster could, when collected, free the like-named object of this one."""
    from ray._private.state import state

    while (job := state.next_job_id()) in _job_ids:
        pass
    _job_ids.add(job)
    return job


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
def _swept_folder() -> Iterator[Path]:
    """A private folder for Ray. Afterwards it is removed, and whatever of Ray still runs is ended."""
    fits = len(os.fsencode(f"{tempfile.gettempdir()}/{FOLDER_PREFIX}12345678")) <= MAX_FOLDER_BYTES
    folder = tempfile.mkdtemp(prefix=FOLDER_PREFIX, dir=None if fits else "/tmp")
    command = [sys.executable, "-P", sweeper.__file__, folder]
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True) as process:
        try:
            yield Path(folder)
        finally:
            process.communicate(b"\n")
