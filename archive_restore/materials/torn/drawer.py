"""How torn pieces are drawn."""

from archive_restore.materials.drawing import RigidDrawer


class TornDrawer(RigidDrawer):
    """Each piece as it was scanned, in its pose."""
