"""Why a join is believed: the evidence that most moved its probability, by name and in plain words."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import cache

from archive_restore.materials.registry import MATERIAL_BY_CODE
from archive_restore.models.trees import reason_code

_WORDS = {  # the first pattern that a feature's name fits
    "network": "the close look of the pair network",
    "^loop_": "how a third piece fits against both",
    "^back_": "the other side of the sheet",
    "lead|rival|prominence": "how it compares with rivals for the same edge",
    "votes": "how it compares with the rest of the archive",
    "usual": "how it compares with the other seams of its assembly",
    "overlap|deepest|volume": "how much the pieces overlap",
    "painted_line": "how painted lines carry across the gap",
    "line_agreement": "how the lines of text line up",
    "ink": "how the ink runs on across the cut",
    "colour|^front_|reflection": "how the colours match",
    "thickness": "how the thicknesses match",
    "^ribbon|^face_": "how the fracture faces fit",
    "junction|convexity|_end_|^ends_": "the corners and outline that the two make together",
    "gap": "the gap between the edges",
    "length|outline_share|pairs|strong_nodes|area_fraction": "the length of the seam",
    "slip|drift": "how far the edges slip along each other",
    "way_up": "which way up the writing stands",
    "width|size|lone_share|free_|orphan|population": "the sizes of the assemblies, and how many pieces are unmatched",
    "score|similarity|weak_share|against|stretch|sharpness": "how alike the two edges look",
    "": "how closely the shapes of the edges fit",
}


@cache
def _features_by_code(material: int) -> dict[int, str]:
    """Codes are short, so two materials' features may share one."""
    return {reason_code(name): name for name in MATERIAL_BY_CODE[material].matcher.features}


def named(material: int, codes: Iterable[int]) -> list[tuple[str, bool]]:
    """Each reason's feature, and whether it told in favour."""
    features = _features_by_code(material)
    return [(features[abs(code)], code > 0) for code in codes if abs(code) in features]


def in_words(feature: str) -> str:
    return next(words for pattern, words in _WORDS.items() if re.search(pattern, feature))
