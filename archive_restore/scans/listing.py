"""Which files under a folder are meant as scans."""

from __future__ import annotations

from pathlib import PurePosixPath

_CLUTTER_NAMES = {"thumbs.db", "desktop.ini", "__macosx", "@eadir"}
_CLUTTER_SUFFIXES = {".txt", ".md", ".csv", ".json", ".xml", ".xmp", ".html", ".log", ".md5", ".xlsx", ".docx"}


def is_clutter(relative_path: str) -> bool:
    """Notes, sidecars and system files are passed over. Anything else is tried, and listed if it fails."""
    path = PurePosixPath(relative_path.lower())
    return path.suffix in _CLUTTER_SUFFIXES or any(p.startswith(".") or p in _CLUTTER_NAMES for p in path.parts)
