"""How pieces of fresco are drawn."""

from archive_restore.materials.drawing import RigidDrawer


class FrescoDrawer(RigidDrawer):
    """Each piece's painted face as it was scanned, in its pose."""
