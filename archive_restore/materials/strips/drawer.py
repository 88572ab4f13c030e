"""The drawer of this material."""


class StripsDrawer:
    pass
