"""One function over many items, as Ray tasks."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import cv2
import ray
from tqdm import tqdm

from raypipe.errors import RunError

_AHEAD = 2  # tasks for each core: results that wait take no more memory with more items


def map_tasks[T](
    function: Callable[[Any, Any], T], shared: Any, items: Sequence[Any], title: str
) -> Iterator[T]:
    """`function(shared, item)` for each item, in order. `shared` is put in the object store once."""
    stored = ray.put((function, shared))
    window = _AHEAD * max(int(ray.cluster_resources().get("CPU", 0)), 1)
    waiting: deque[ray.ObjectRef] = deque()
    for index in tqdm(range(len(items)), title, unit="image", disable=None):
        waiting.extend(
            _on_one_thread.remote(stored, item) for item in items[index + len(waiting) : index + window]
        )
        try:
            yield ray.get(waiting.popleft())
        except ray.exceptions.RayTaskError as error:
            if isinstance(error.cause, ValueError | OSError):  # written for users, who need no traceback
                raise error.cause from None
            raise
        except ray.exceptions.RayError as error:
            raise RunError(f"Ray could not finish {title}: {error}") from error


@ray.remote
def _on_one_thread(call: Any, item: Any) -> Any:
    cv2.setNumThreads(1)
    function, shared = call
    return function(shared, item)
