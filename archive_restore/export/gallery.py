"""The gallery: static pages that open from disk and fetch nothing."""

from __future__ import annotations

import re
from collections import Counter
from typing import Any

import jinja2

from archive_restore.archive.folders import Folder
from archive_restore.export.drawing import picture_name, thumbnail_name
from archive_restore.export.result import Assembly, Result

ASSEMBLIES_PER_PAGE = 300
LISTED_AT_MOST = 200  # files on a card, or rejected on the first page; the tables hold them all
DOUBTFUL_BELOW = 0.98


def _page_name(number: int) -> str:
    return f"pages/{number + 1}.html" if number else "index.html"


def _card(result: Result, assembly: Assembly, drawn: bool, companions: int) -> dict[str, Any]:
    weakest = float(result.weakest_joins[assembly.members].min())
    return {
        "assembly": assembly,
        "picture": drawn and picture_name(assembly),
        "thumbnail": drawn and thumbnail_name(result, assembly),
        "weakest": weakest if len(assembly.members) > 1 else None,
        "doubtful": weakest < DOUBTFUL_BELOW,
        "new": assembly.run == result.facts["run"] > 1,
        "companions": companions,
        "files": sorted(file for member in assembly.members[:LISTED_AT_MOST] for file, _ in result.sightings(member)),
    }


def write_gallery(result: Result, out: Folder, drawn: set[str]) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("archive_restore.export", "."), autoescape=True, undefined=jinja2.StrictUndefined
    )
    template, assemblies, rejected = environment.get_template("gallery.html"), result.assemblies, result.rejected
    in_cluster = Counter(assembly.cluster for assembly in assemblies)
    pages = [_page_name(number) for number in range(max(-(-len(assemblies) // ASSEMBLIES_PER_PAGE), 1))]
    lone = sum(len(assembly.members) == 1 for assembly in assemblies)
    for number, page in enumerate(pages):
        shown = assemblies[number * ASSEMBLIES_PER_PAGE : (number + 1) * ASSEMBLIES_PER_PAGE]
        html = template.render(
            cards=[_card(result, a, a.name in drawn, in_cluster[a.cluster] - 1) for a in shown],
            root="../" if number else "",
            pages=pages,
            number=number,
            fragments=len(result.placed),
            joined=len(assemblies) - lone,
            lone=lone,
            rejected=rejected[:LISTED_AT_MOST],
            rejected_count=len(rejected),
        )
        out.write({page: html.encode(errors="backslashreplace")}, durable=False)
    out.delete(sorted({f.name for f in out.list("pages") if re.fullmatch(r"pages/\d+\.html", f.name)} - set(pages)))
