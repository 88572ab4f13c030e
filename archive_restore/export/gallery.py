"""The gallery: static pages that open from disk and fetch nothing."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import jinja2

from archive_restore.archive.folders import Folder
from archive_restore.export.drawing import picture_name, plate_name, thumbnail_name
from archive_restore.results.result import Assembly, Result

CARDS_PER_PAGE = 300
LISTED_AT_MOST = 200  # files on a card, or rejected on the first page; the tables hold them all
DOUBTFUL_BELOW = 0.98


def _page_names(first: str, kind: str, cards: int) -> list[str]:
    return [first, *(f"pages/{kind}-{number + 2}.html" for number in range((cards - 1) // CARDS_PER_PAGE))]


def write_gallery(result: Result, out: Folder, drawn: set[str], plates: dict[int, bool], tables: Sequence[str]) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("archive_restore.export"), autoescape=True, undefined=jinja2.StrictUndefined
    )
    assemblies = [assembly for assembly in result.assemblies if not assembly.blank]
    in_cluster = Counter(assembly.cluster for assembly in assemblies)
    pieces = Counter(result.inventory.stored["content"].tolist())
    pages = _page_names("index.html", "assemblies", len(assemblies))
    page_of = {assembly.name: pages[place // CARDS_PER_PAGE] for place, assembly in enumerate(assemblies)}
    shared = {
        "tables": tables,
        "fragments": len(set(result.names)),
        "joined": sum(len(assembly.members) > 1 for assembly in assemblies),
        "lone": result.lone,
        "blank": result.metadata["blank"],
        "plate_count": len(plates),
        "rejected": result.rejected[:LISTED_AT_MOST],
        "rejected_count": len(result.rejected),
    }

    def assembly_card(assembly: Assembly) -> dict[str, Any]:
        weakest, listed = float(result.weakest_joins[assembly.members].min()), assembly.members[:LISTED_AT_MOST]
        return {
            "assembly": assembly,
            "picture": assembly.name in drawn and picture_name(assembly),
            "thumbnail": thumbnail_name(result, assembly),
            "weakest": weakest if weakest <= 1 else None,
            "doubtful": weakest < DOUBTFUL_BELOW,
            "new": assembly.run == result.metadata["run"] > 1,
            "companions": in_cluster[assembly.cluster] - 1,
            "other_side": assembly.other_side and f"{page_of[assembly.other_side]}#{assembly.other_side}",
            "inventory": result.inventory_numbers(listed),
            "scans": sorted({s.file: s for member in listed for s, _ in result.sightings(member)}.items()),
        }

    def plate_card(content: int) -> dict[str, Any]:
        notes = Counter((note["what"], note["set_aside"]) for note in result.notes.get(content, []))
        return {
            "scan": result.inventory.scans_of[content][0],
            "picture": plates[content] and plate_name(content),
            "pieces": pieces[content],
            "notes": notes,
        }

    def write(kind: str, names: Sequence[str], items: Sequence[Any], card: Callable[[Any], dict[str, Any]]) -> None:
        for number, page in enumerate(names):
            cards = [card(item) for item in items[number * CARDS_PER_PAGE : (number + 1) * CARDS_PER_PAGE]]
            html = environment.get_template(f"{kind}.html").render(
                shared, cards=cards, root="../" * page.count("/"), pages=names, number=number
            )
            out.write({page: html.encode(errors="backslashreplace")}, durable=False)

    plate_pages = _page_names("pages/plates-1.html", "plates", len(plates)) if plates else []
    write("assemblies", pages, assemblies, assembly_card)
    write(
        "plates",
        plate_pages,
        sorted(plates, key=lambda content: result.inventory.scans_of[content][0].file),
        plate_card,
    )
    ours = {file.name for file in out.list("pages") if re.fullmatch(r"pages/(assemblies|plates)-\d+\.html", file.name)}
    out.delete(sorted(ours - {*pages, *plate_pages}))
