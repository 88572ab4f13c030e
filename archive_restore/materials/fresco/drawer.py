"""The drawer of this material."""


class FrescoDrawer:
    pass
