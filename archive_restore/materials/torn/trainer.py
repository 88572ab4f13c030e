"""The trainer of this material."""


class TornTrainer:
    pass
