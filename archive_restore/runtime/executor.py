"""The contract between the stages and whatever runs their tasks. `tests/test_executors.py` holds both sides to it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, Protocol, TypeAlias

# An executor's handle on a value that exists or is being computed. The value is freed with its last handle.
Future: TypeAlias = Any
# `build(has_gpu, *args)` gives the callable that a pool's calls go to. Its arguments must be hashable.
ModelBuilder: TypeAlias = Callable[..., Callable[..., Any]]

RETRIES = 4  # for work whose worker or node dies


class ModelPool(Protocol):
    """Calls to a model that each process builds once: on the GPUs while they keep up, and otherwise on the cores."""

    def submit(self, prepare: Callable[..., Any], *args: Any) -> Future:
        """Starts `model(prepare(*args))`. `prepare` always runs on a core.

        If a GPU's process dies, its calls end in `WorkerError` and are not run again.
        """

    def close(self) -> None:
        """Gives the GPUs back."""


class Executor(Protocol):
    """Runs functions in other processes. A task may run twice, and the arrays that it is given are read-only."""

    @property
    def cpus(self) -> int:
        """How many cores run tasks."""

    @property
    def capacity(self) -> int:
        """How many tasks, or calls to a model, can be under way at once."""

    def submit(
        self, function: Callable[..., Any], *args: Any, returns: int = 1, retries: int = RETRIES, memory_bytes: int = 0
    ) -> Future:
        """Starts `function(*args)` once the futures among `args` are done, with their values in their place.

        With `returns` above 1 the function gives that many values, and this gives a list with a future for each.
        A task whose worker dies is run again, up to `retries` times. One that raises is not.
        Tasks run side by side only while their `memory_bytes` fit the machine. One that cannot fit still runs.
        """

    def share(self, value: object) -> Future:
        """Stores a value once, for many tasks to take as an argument."""

    def first_done(self, futures: Sequence[Future], seconds: float) -> Future | None:
        """One of the futures that has a value or an error, or None if none has in time."""

    def result(self, future: Future) -> Any:
        """Waits for the value. Raises what its task or an input's task raised, or `WorkerError` if that kept dying."""

    def on_other_nodes(self, function: Callable[..., Any], *args: Any) -> dict[str, Any]:
        """The result from each node, by address, that can run work and is not the driver's."""

    def pool(self, calls: int, build: ModelBuilder, *args: Any) -> ModelPool:
        """A pool for about this many calls to `build(has_gpu, *args)`."""

    def close(self) -> None:
        """Gives up what the executor holds."""


def scatter(
    executor: Executor, count: int, function: Callable[..., Sequence[Any]], *args: Any, memory_bytes: int = 0
) -> list[Future]:
    """Starts a task that returns `count` values, be it only one, and gives a future for each."""
    if count > 1:
        return executor.submit(function, *args, returns=count, memory_bytes=memory_bytes)

    @wraps(function)
    def only_value(*values: Any) -> Any:
        return function(*values)[0]

    return [executor.submit(only_value, *args, memory_bytes=memory_bytes)]
