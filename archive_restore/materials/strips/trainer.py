"""The trainer of this material."""


class StripsTrainer:
    pass
