"""A material's simulator."""

from typing import Protocol


class Simulator(Protocol):
    pass
