"""Every error that is the input's or the environment's fault, and so is shown without a traceback."""


class RestoreError(Exception):
    """The message names what is wrong and, where there is one, the file."""


class ScanError(RestoreError):
    """One scan cannot be used. The run sets it aside and goes on."""


class ArchiveError(RestoreError):
    """The archive is missing, of a newer format, or not ready for what was asked."""


class SettingsError(RestoreError):
    """A setting is unknown or out of range."""


class WeightsError(RestoreError):
    """A weights folder is incomplete or does not fit its networks."""
