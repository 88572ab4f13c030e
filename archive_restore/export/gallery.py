"""The gallery: static pages that open from disk and fetch nothing."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import jinja2

from archive_restore.archive.scan_records import Scan
from archive_restore.export.output_folder import OutputFolder
from archive_restore.export.pictures import PictureFiles
from archive_restore.results.assembly_list import Assembly
from archive_restore.results.result import Result
from archive_restore.results.scan_notes import ScanNote, rejected_scans

CARDS_PER_PAGE = 300
LISTED_AT_MOST = 200  # files on a card, or rejected on the first page; the tables hold them all
DOUBTFUL_BELOW = 0.98
_PAGES = re.compile(r"index\.html|pages/(assemblies|plates)-\d+\.html")


class Linked(NamedTuple):
    """The files of the output folder that the gallery shows."""

    pictures: Mapping[str, PictureFiles]  # by the assembly's name
    plates: Mapping[int, str]  # by content
    downloads: Sequence[str]


class _AssemblyCard(NamedTuple):
    assembly: Assembly
    files: PictureFiles | None
    weakest_join: float | None
    is_doubtful: bool
    is_new: bool
    companions: int  # the other assemblies of its cluster
    other_side: str  # a link
    inventory_numbers: list[str]
    scans: list[tuple[str, Scan]]  # each with its label


class _PlateCard(NamedTuple):
    scan: Scan
    picture: str
    pieces: int
    notes: Counter[tuple[str, bool]]  # by what it is, and whether it was set aside


def write_gallery(result: Result, notes: Mapping[int, Sequence[ScanNote]], linked: Linked, out: OutputFolder) -> str:
    """Returns the name of its first page."""
    gallery = _Gallery(result, notes, linked, out)
    gallery.write("assemblies.html", gallery.assembly_pages, gallery.assemblies, gallery.assembly_card)
    gallery.write("plates.html", gallery.plate_pages, gallery.plates, gallery.plate_card)
    out.clear(_PAGES, keep={*gallery.assembly_pages.values(), *gallery.plate_pages.values()})
    return gallery.first_page


def _page_names(first: str, kind: str, cards: int) -> list[str]:
    return [first, *(f"pages/{kind}-{number}.html" for number in range(2, math.ceil(cards / CARDS_PER_PAGE) + 1))]


class _Gallery:
    def __init__(
        self, result: Result, notes: Mapping[int, Sequence[ScanNote]], linked: Linked, out: OutputFolder
    ) -> None:
        self._result = result
        self._notes = notes
        self._linked = linked
        self._out = out
        self.assemblies = [assembly for assembly in result.assemblies if not assembly.blank]
        self.plates = sorted(linked.plates, key=lambda content: result.inventory.scans_of[content][0].file)
        assembly_pages = _page_names("index.html", "assemblies", len(self.assemblies))
        plate_pages = _page_names("pages/plates-1.html", "plates", len(self.plates)) if self.plates else []
        # Each page's wanted name, and the one that it gets, which links must use.
        self.assembly_pages = {wanted: out.name_for(wanted) for wanted in assembly_pages}
        self.plate_pages = {wanted: out.name_for(wanted) for wanted in plate_pages}
        self.first_page = self.assembly_pages["index.html"]
        self._page_of = {
            assembly.name: self.assembly_pages[assembly_pages[place // CARDS_PER_PAGE]]
            for place, assembly in enumerate(self.assemblies)
        }
        self._cluster_sizes = Counter(assembly.cluster for assembly in self.assemblies)
        self._pieces_on = Counter(result.inventory.batches.fragments["content"][result.inventory.shown].tolist())
        self._templates = jinja2.Environment(
            loader=jinja2.PackageLoader("archive_restore.export"), autoescape=True, undefined=jinja2.StrictUndefined
        )
        self._templates.globals |= self._header()

    def write(self, template: str, pages: Mapping[str, str], items: Sequence[Any], card: Callable[[Any], Any]) -> None:
        for number, wanted in enumerate(pages):
            html = self._templates.get_template(template).render(
                cards=[card(item) for item in items[number * CARDS_PER_PAGE : (number + 1) * CARDS_PER_PAGE]],
                root="../" * wanted.count("/"),
                pages=list(pages.values()),
                number=number,
            )
            self._out.write({wanted: html.encode(errors="backslashreplace")})

    def _header(self) -> dict[str, Any]:
        """What every page begins with."""
        result = self._result
        rejected = rejected_scans(result.inventory)
        return {
            "fragments": len(set(result.fragments.names)),
            "joined": sum(assembly.is_joined for assembly in self.assemblies),
            "lone": result.assemblies.lone_pieces,
            "expected_false_share": result.expected_false_share,
            "blanks": Counter(assembly.drawer.noun for assembly in result.assemblies if assembly.blank),
            "first_page": self.first_page,
            "first_plate_page": next(iter(self.plate_pages.values()), ""),
            "plate_count": len(self.plates),
            "downloads": self._linked.downloads,
            "rejected": rejected[:LISTED_AT_MOST],
            "rejected_count": len(rejected),
            "label_of": result.fragments.scan_labels.file,
        }

    def assembly_card(self, assembly: Assembly) -> _AssemblyCard:
        fragments = self._result.fragments
        last_run = self._result.metadata["run"]
        weakest = float(self._result.doubts.weakest_joins[assembly.members].min())
        listed = assembly.members[:LISTED_AT_MOST]
        scans = {fragments.scan_labels.file(scan): scan for member in listed for scan in fragments.scans(member)}
        back = assembly.other_side
        return _AssemblyCard(
            assembly=assembly,
            files=self._linked.pictures.get(assembly.name),
            weakest_join=weakest if math.isfinite(weakest) else None,
            is_doubtful=weakest < DOUBTFUL_BELOW,
            is_new=assembly.run == last_run and last_run > 1,  # after the first run, all would be
            companions=self._cluster_sizes[assembly.cluster] - 1,
            other_side=f"{self._page_of[back]}#{back}" if back in self._page_of else "",
            inventory_numbers=fragments.inventory_numbers(listed),
            scans=sorted(scans.items()),
        )

    def plate_card(self, content: int) -> _PlateCard:
        return _PlateCard(
            scan=self._result.inventory.scans_of[content][0],
            picture=self._linked.plates[content],
            pieces=self._pieces_on[content],
            notes=Counter((note.what, note.set_aside) for note in self._notes.get(content, ())),
        )
