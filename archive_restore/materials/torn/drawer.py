"""The drawer of this material."""


class TornDrawer:
    pass
