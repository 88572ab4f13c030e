"""The simulator of this material."""


class StripsSimulator:
    pass
