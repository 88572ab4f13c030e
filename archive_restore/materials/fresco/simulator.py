"""The simulator of this material."""


class FrescoSimulator:
    pass
