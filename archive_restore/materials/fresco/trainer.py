"""The trainer of this material."""


class FrescoTrainer:
    pass
