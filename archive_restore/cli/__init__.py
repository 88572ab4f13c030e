"""The `archive-restore` command: options in, a summary out."""

from archive_restore.cli.main import main

__all__ = ["main"]
