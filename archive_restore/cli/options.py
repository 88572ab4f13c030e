"""The options that several commands share."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from archive_restore.materials.registry import MATERIAL_BY_NAME
from archive_restore.settings import Recommender, Units

MATERIAL_NAMES = ", ".join(MATERIAL_BY_NAME)

Scans = Annotated[str, Argument(help="A folder of scans: a path or an s3:// URL.")]
ArchiveUrl = Annotated[str, Option("--archive", help="The archive: a path or an s3:// URL.")]
Out = Annotated[str, Option(help="The folder for tables, pictures and the gallery: a path or an s3:// URL.")]
Kind = Annotated[str, Option(help=f"What the fragments are: {MATERIAL_NAMES}; or auto, to go by their shape.")]
Catalogue = Annotated[str | None, Option(help="A CSV or xlsx table: file, inventory, side, dpi and any other columns.")]
Dpi = Annotated[float | None, Option(help="The resolution of these scans, whatever their tags say.")]
SettingsFile = Annotated[Path | None, Option("--settings", help="A TOML file of settings.")]
WeightsFolders = Annotated[
    list[Path] | None, Option(help="A folder written by `train`, in place of the shipped weights of its material.")
]
Defaults = Annotated[bool, Option("--defaults", help="Forget the settings and weights that the archive remembers.")]
AsJson = Annotated[bool, Option("--json", help="For programs.")]
Pictures = Annotated[bool, Option(help="Draw the assemblies.")]
WorkerCount = Annotated[int | None, Option(min=1, help="Cores to use on this machine; all by default.")]
Originals = Annotated[list[Path], Argument(help="Whole pictures or pages: files or folders.")]
Seed = Annotated[int, Option(min=0, help="The same seed gives the same output.")]
UnitsName = Annotated[
    Units | None, Option(help="The units of 3D scans; millimetres if none is given, and metres for glTF.")
]
Asking = Annotated[Recommender, Option(help="How questions.csv is ranked.")]
Formats = Annotated[list[str] | None, Option("--format", help="Also write assemblies as tiff, ora, iiif or pdf.")]
BaseUrl = Annotated[str, Option(help="For IIIF: the address at which the output folder will be served.")]
MetricsPort = Annotated[int | None, Option(min=1, max=65535, help="Serve a local run's metrics on this loopback port.")]
Who = Annotated[str, Option(help="The reviewer's name; the login name by default.")]
Host = Annotated[str, Option(help="The address to listen on.")]
Port = Annotated[int, Option(min=0, max=65535, help="The port to listen on; 0 takes a free one.")]
