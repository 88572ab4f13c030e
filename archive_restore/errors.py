"""Every error that is the input's or the environment's fault, and so is shown without a traceback."""

import re


class RestoreError(Exception):
    """The message names what is wrong and, where there is one, the file."""


class ScanError(RestoreError):
    """One scan cannot be used. The run sets it aside and goes on."""


CAUSES = {  # of rejections, each with words from its messages. The first that fits is the one
    "limit": "over the limit",
    "damaged": "damaged or cut short|is empty",
    "unreadable": "cannot be read",
    "crash": "crashed|could not be processed",
    "format": "not a TIFF|not supported",
    "units": "units|millimetres",
    "content": "",
}


def rejection_cause(reason: str) -> str:
    return next(cause for cause, words in CAUSES.items() if re.search(words, reason))


class ArchiveError(RestoreError):
    """The archive is missing, of a newer format, or not ready for what was asked."""


class SettingsError(RestoreError):
    """A setting is unknown or out of range."""


class WeightsError(RestoreError):
    """A weights folder is incomplete or does not fit its networks."""


class StorageError(RestoreError):
    """A disk or S3 refused a read or a write. Nothing is lost: the same command goes on from where it stopped."""


class DamageError(ArchiveError):
    """A file of the archive is missing or does not match its checksum."""


class WorkerError(RestoreError):
    """A task's worker kept dying, or the cluster cannot be reached."""


class CatalogueError(RestoreError):
    """A catalogue or another table cannot be read, or is ambiguous."""


class VerdictError(RestoreError):
    """A verdict names an unknown fragment or contradicts another. Nothing was stored."""
