"""The simulator of this material."""


class TornSimulator:
    pass
