"""One writer at a time for a results folder. The lock of a killed run needs no clearing."""

import json
import socket
import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import psutil
from filelock import FileLock, Timeout

from raypipe import storage
from raypipe.errors import RunError

LEASE_S = 120  # longer than an outage that the holder would outlast
RENEW_S = 10


@contextmanager
def exclusive(work_folder: str) -> Iterator[Callable[[], None]]:
    """Hold the folder. Call the function given before writing: it raises if the hold has been lost."""
    busy = RunError(f"another run is writing to {work_folder.rpartition('/')[0]}")
    if storage.is_remote(work_folder):
        with _lease(f"{work_folder}/claims", busy) as confirm:
            yield confirm
        return
    lock = FileLock(f"{work_folder}/lock", timeout=0, thread_local=False)
    try:
        lock.acquire()
    except Timeout:
        raise busy from None
    try:
        yield lambda: None
    finally:
        lock.release()


@contextmanager
def _lease(claims: str, busy: RunError) -> Iterator[Callable[[], None]]:
    """Object storage has no locks. Each run writes a claim, then looks for others': two cannot both miss."""
    own = f"{uuid.uuid4().hex}.json"
    process = psutil.Process()
    claim = json.dumps({"host": socket.gethostname(), "pid": process.pid, "started": process.create_time()})
    released, lost = threading.Event(), threading.Event()

    def renew() -> None:
        storage.write(f"{claims}/{own}", lambda file: file.write(claim.encode()))

    def confirm() -> None:
        if lost.is_set() or not storage.exists(f"{claims}/{own}"):
            lost.set()
            raise busy

    def keep() -> None:
        while not (released.wait(RENEW_S) or lost.is_set()):
            with suppress(RunError, OSError):  # the writer meets the same error, and reports it
                confirm()
                renew()

    renew()
    keeper = threading.Thread(target=keep, daemon=True)
    keeper.start()
    try:
        listing = storage.list_files(claims)
        now_ns = listing.pop(own).modified_ns  # the server's clock, which all runs share
        for name, status in listing.items():
            if now_ns - status.modified_ns < LEASE_S * 1e9 and _may_live(f"{claims}/{name}"):
                raise RunError(f"{busy}; if it was killed on another machine, wait {LEASE_S} s")
            storage.delete(f"{claims}/{name}")
        yield confirm
    finally:
        released.set()
        keeper.join()
        storage.delete(f"{claims}/{own}")


def _may_live(location: str) -> bool:
    try:
        claim = json.loads(storage.read(location))
        if claim["host"] != socket.gethostname():
            return True
        process = psutil.Process(claim["pid"])
        return abs(process.create_time() - claim["started"]) < 2 and process.status() != psutil.STATUS_ZOMBIE
    except (FileNotFoundError, psutil.NoSuchProcess):
        return False
