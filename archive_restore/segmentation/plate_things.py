"""Says of each thing on a plate whether it is a piece. One that is in doubt is kept, and flagged."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from archive_restore.models.plate_kinds import Kind
from archive_restore.segmentation.morphology import opened
from archive_restore.segmentation.plate_survey import CLEAN_SHARE, SHARP_SHARE, Plate
from archive_restore.segmentation.regions import LEAST_RADIUS_PX, Region, connected_regions
from archive_restore.segmentation.rulers_and_labels import (
    COLOUR_CHART,
    LABEL,
    RULER,
    Shape,
    classify,
    shows_a_chart,
    shows_ticks,
)
from archive_restore.segmentation.tabs import off_its_tab

MARK = "mark on the backing"
FAINT_LEVELS = 5  # past the backing's noise: enough to show the whole of a ruler
LEAST_RULER_SHARE = 0.004  # of the plate
ODD_LEVELS = 80  # a thing this far from every piece's colour is the odd one on its plate
SLIVER_BORDER_SHARE = 0.3  # of a thin object's outline

# The surveyor's probability that a thing is equipment. Its shape and its face must bear that out.
SURE = 0.9  # over this it is set aside, unless it shows a picture,
LIKELY = 0.6  # and over this if it is shaped like a ruler or a chart, has margins like a label, or is an odd label,
LIKELY_LABEL = 0.35  # or over this if it is shaped like a label, which the surveyor finds harder to tell
DOUBTFUL = 0.5  # over this it is flagged,
DOUBTFUL_IF_MADE = 0.15  # and over this if it is shaped like any of those

# Its probability that a thing is backing.
BACKING_CHANCE = 0.6  # over this it is a mark on the backing,
BACKING_LEAD = 0.3  # as it is with this much more than the plate's largest thing has;
SURELY_BACKING = 0.8  # but only over this if it has a clear edge all round,
CLEAN_SOLIDITY = 0.8  # and fills this much of its convex hull

UNLIKELY_PIECE = 0.35  # with less probability of being a piece, a ruler's shape and ticks are enough
PIECE_CHANCE = 0.9  # with this probability of being a piece, it is one even with no clear edge
EQUIPMENT = (Kind.RULER, Kind.COLOUR_CHART, Kind.LABEL, Kind.CAPTION)


class Thing(NamedTuple):
    region: Region
    why_no_piece: str = ""
    may_be: str = ""  # what else a doubtful piece may be


def _equipment_chance(chances: np.ndarray) -> float:
    """Given that something lies there. A tab does not count, since a piece hangs from it."""
    return float(chances[list(EQUIPMENT)].sum() / max(1 - chances[Kind.BACKING], 1e-3))


def _is_equipment(shape: Shape, chances: np.ndarray, is_odd: bool = False) -> bool:
    chance = _equipment_chance(chances)
    if shape.kind == LABEL:
        return chance > LIKELY_LABEL
    if shape.is_pictured and shape.kind != COLOUR_CHART:
        return False
    return chance > (LIKELY if shape.kind or shape.has_margins or is_odd else SURE)


def set_rulers_and_charts_aside(plate: Plate) -> list[Thing]:
    """Parts of them look like backing, so they are sought in a generous mask, and erased from the plate."""
    generous = opened(plate.stands_out(FAINT_LEVELS), 3)
    regions = list(connected_regions(generous, LEAST_RULER_SHARE * generous.size))
    things = []
    for region, shape in zip(regions, classify(plate.picture, regions), strict=True):
        if shape.kind in (RULER, COLOUR_CHART) and _is_equipment(shape, plate.overview.chances_of(region)):
            _erase(plate, region)
            things.append(Thing(region, why_no_piece=shape.kind))
    return things


def _erase(plate: Plate, region: Region) -> None:
    """Makes all within its convex hull bare backing."""
    hull = cv2.convexHull(region.outline) + np.array([region.left, region.top], np.int32)
    cv2.fillConvexPoly(plate.covered, hull, 0)
    cv2.fillConvexPoly(plate.departure, hull, 0)


def _flaw(region: Region, sharp_share: float, chances: np.ndarray, picture: np.ndarray) -> str:
    is_thin = region.area_px < 2 * LEAST_RADIUS_PX * len(region.outline)
    if is_thin and region.border_share(picture) > SLIVER_BORDER_SHARE:
        return "sliver along the scan's border"
    if sharp_share <= SHARP_SHARE and chances[Kind.PIECE] < PIECE_CHANCE:
        return "patch with no clear edge"
    return ""


def _is_a_mark(region: Region, shape: Shape, sharp_share: float, chance: float, usual_chance: float) -> bool:
    """Tape, grain or glare. The chances are of its being backing, and of the plate's largest thing being so."""
    if shape.is_one_of_many:
        return False
    is_clean = sharp_share > CLEAN_SHARE and region.solidity > CLEAN_SOLIDITY
    return chance > (SURELY_BACKING if is_clean else min(usual_chance + BACKING_LEAD, BACKING_CHANCE))


def _judged(region: Region, shape: Shape, chances: np.ndarray, picture: np.ndarray, piece_colours: np.ndarray) -> Thing:
    """`piece_colours` are those of the plate's undoubted pieces."""
    if shape.is_one_of_many:
        return Thing(region)
    equipment = shape.kind or max(EQUIPMENT, key=lambda kind: chances[kind]).words
    is_odd = bool(len(piece_colours)) and np.abs(piece_colours - shape.colour).max(1).min() > ODD_LEVELS
    if shape.kind == RULER and chances[Kind.PIECE] < UNLIKELY_PIECE and shows_ticks(picture, region, shape.colour):
        return Thing(region, why_no_piece=RULER)
    if _is_equipment(shape, chances, is_odd and equipment == LABEL):
        return Thing(region, why_no_piece=equipment)
    if _equipment_chance(chances) > DOUBTFUL_IF_MADE and shows_a_chart(picture, region):
        return Thing(region, why_no_piece=COLOUR_CHART)
    if _equipment_chance(chances) > (DOUBTFUL_IF_MADE if shape.kind else DOUBTFUL):
        return Thing(region, may_be=equipment)
    return Thing(region, may_be=MARK if chances[Kind.BACKING] > BACKING_CHANCE else "")


def _without_tab(plate: Plate, thing: Thing) -> list[Thing]:
    tabbed = None if thing.why_no_piece else off_its_tab(plate, thing.region)
    if not tabbed:
        return [thing]
    return [Thing(tabbed.tab, why_no_piece=Kind.TAB.words), thing._replace(region=tabbed.piece)]


def judge_things(plate: Plate, regions: Sequence[Region], sharpness: np.ndarray) -> list[Thing]:
    if not regions:
        return []
    usual_backing = plate.overview.chances_of(max(regions, key=lambda region: region.area_px))[Kind.BACKING]
    shapes = classify(plate.picture, regions)
    all_chances = np.array([plate.overview.chances_of(region) for region in regions])
    piece_colours = np.array([shape.colour for shape in shapes])[all_chances[:, Kind.PIECE] > PIECE_CHANCE]
    things = []
    for region, shape, sharp_share, chances in zip(regions, shapes, sharpness, all_chances, strict=True):
        if flaw := _flaw(region, sharp_share, chances, plate.picture):
            things.append(Thing(region, why_no_piece=flaw))
        elif _is_a_mark(region, shape, sharp_share, chances[Kind.BACKING], usual_backing):
            things.append(Thing(region, why_no_piece=MARK))
        elif shape.kind == LABEL and shape.has_margins and len(regions) > 1:  # alone, it may be a clipping
            things.append(Thing(region, why_no_piece=LABEL))
        else:
            things += _without_tab(plate, _judged(region, shape, chances, plate.picture, piece_colours))
    return things
