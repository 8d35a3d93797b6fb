"""Where a shard of the queue runs: in an actor of its own, or on a thread of the driver."""

import asyncio
import threading
from concurrent.futures import Future
from typing import Any

import ray

from raypipe.preflight import on_node
from raypipe.queue_actor import QueueActor, dismiss

CLOSE_S = 5.0  # the garbage collector may close a stream on the very thread that is waited for
_REMOTE_QUEUE: Any = ray.remote(QueueActor)


class ActorShard:
    def __init__(self, node: str, *arguments: Any) -> None:
        self._actor = _REMOTE_QUEUE.options(**on_node(node)).remote(*arguments)

    def call(self, method: str, argument: Any) -> Future:
        return getattr(self._actor, method).remote(argument).future()

    def close(self) -> None:
        dismiss(self._actor)


class DriverShard:
    """For the driver's own node. It spares each call a hop, which for a lone frame is a tenth of its cost."""

    def __init__(self, _node: str, *arguments: Any) -> None:
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._serve, name="raypipe shard", daemon=True)
        self._thread.start()

        async def make() -> QueueActor:
            return QueueActor(*arguments)

        made = asyncio.run_coroutine_threadsafe(make(), self._loop)
        if made.exception():
            self.close()
        self._queue = made.result()

    def _serve(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop):  # which ends by cancelling the queue's tasks
            self._loop.run_forever()

    def call(self, method: str, argument: Any) -> Future:
        return asyncio.run_coroutine_threadsafe(getattr(self._queue, method)(argument), self._loop)

    def close(self) -> None:
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join(CLOSE_S)


Shard = ActorShard | DriverShard
