"""What the rest of the product may ask of a material."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from archive_restore.materials.describing import Describer
    from archive_restore.materials.drawing import Drawer
    from archive_restore.materials.matching import Matcher
    from archive_restore.materials.planning import Rules
    from archive_restore.materials.simulating import Simulator
    from archive_restore.materials.training import Trainer


class Material(Protocol):
    """A kind of fragment, as six parts. Each is imported when first asked for, so a process loads only what it uses."""

    name: str  # as users type it
    code: int  # as archives store it, from 0 to 255: it must never change
    shipped_weights: Path
    is_default: bool  # for a fragment that no other material claims. Its weights also hold the segmenter

    @property
    def rules(self) -> Rules:
        """Which fragments are of this material, their working scales, and how their rounds go."""

    @property
    def describer(self) -> Describer:
        """From a fragment's pixels to the descriptors of its outline."""

    @property
    def matcher(self) -> Matcher:
        """The features of a seam, and the assembler."""

    @property
    def drawer(self) -> Drawer:
        """How an assembly is laid out in a picture."""

    @property
    def simulator(self) -> Simulator:
        """Breaks whole pictures."""

    @property
    def trainer(self) -> Trainer:
        """What the networks and the trees learn from."""
