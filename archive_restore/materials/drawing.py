"""A material's drawer."""

from typing import Protocol


class Drawer(Protocol):
    pass
