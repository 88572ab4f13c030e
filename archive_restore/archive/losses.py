"""`damaged/`: what `verify` could not make good, each with a note. Nothing here is ever deleted, except by the user."""

from __future__ import annotations

from collections.abc import Mapping

from archive_restore.archive.folders import Folder, read_files

DAMAGED = "damaged"
_NOTE = "loss.txt"


def segments_set_apart(folder: Folder) -> list[str]:
    """The subfolders that hold the remains of a segment."""
    names = {file.name.split("/")[1] for file in folder.list(DAMAGED)}
    return [f"{DAMAGED}/{name}" for name in sorted(names) if not name.startswith("verdicts")]


def record_loss(folder: Folder, name: str, message: str, remains: Mapping[str, bytes]) -> None:
    folder.write({f"{DAMAGED}/{name}/{path}": data for path, data in remains.items()})
    folder.write({f"{DAMAGED}/{name}/{_NOTE}": message.encode(errors="backslashreplace")})


def recorded_losses(folder: Folder) -> list[str]:
    names = [file.name for file in folder.list(DAMAGED) if file.name.endswith(f"/{_NOTE}")]
    notes = [(note or b"").decode(errors="replace") for note in read_files(folder, names)]
    return [
        f"{note}. Once that is dealt with, delete {folder.url}/{name.removesuffix(f'/{_NOTE}')}"
        for name, note in zip(names, notes, strict=True)
    ]
