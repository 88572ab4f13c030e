"""What the surveyor makes of a whole plate: roughly where its pieces, its equipment and its bare backing are."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np

from archive_restore.models.plate_kinds import CONTACT, Kind
from archive_restore.segmentation.detections import Survey
from archive_restore.segmentation.morphology import above, opened, square
from archive_restore.segmentation.regions import Region

VIEW_PX = 320  # a view has about the area of a square with this side
MOST_ZOOM = 1.5  # a small scan is enlarged no more than this
STRIDE_PX = 32  # the surveyor halves a view five times
BARE_CHANCE = 0.55
SURE_CHANCE = 0.7
BESIDE_CELLS = 5
SURE_SHARE = 0.85  # of a scan that is clearly a plate,
BACKING_SHARE = 0.35  # which has at least this much backing,
PIECE_SHARE = 0.02  # and this much of pieces
SAMPLES = 2000  # of a region, at most, about


@dataclass(frozen=True)
class Overview:
    chances: np.ndarray  # (rows, columns, channels): each cell's probabilities
    size: tuple[int, int]  # the width and height of the plate's small copy

    def far_from_things(self) -> np.ndarray:
        """A mask of the small copy: where it sees bare backing, and nothing else within a cell."""
        backing = cv2.erode(cv2.convertScaleAbs(self.chances[..., Kind.BACKING], alpha=255), square(3))
        return above(cv2.resize(backing, self.size), 255 * BARE_CHANCE)

    def _surely(self, kind: Kind) -> np.ndarray:
        return above(np.ascontiguousarray(self.chances[..., kind]), SURE_CHANCE)

    def on_pieces(self) -> np.ndarray:
        """A mask of the small copy."""
        return above(cv2.resize(np.ascontiguousarray(self.chances[..., Kind.PIECE]), self.size), SURE_CHANCE)

    def beside_pieces(self) -> np.ndarray:
        """A mask of the small copy: the backing that lies near a piece."""
        near = cv2.dilate(opened(self._surely(Kind.PIECE), 3), square(2 * BESIDE_CELLS + 1))
        return cv2.resize(near & self._surely(Kind.BACKING), self.size, interpolation=cv2.INTER_NEAREST)

    def piece_share(self) -> float:
        return float((opened(self._surely(Kind.PIECE), 3) > 0).mean())

    def is_clearly_a_plate(self) -> bool:
        """Whether it is sure of nearly every place, and sees both pieces and much backing."""
        is_sure = self.chances[..., :CONTACT].max(2) > SURE_CHANCE
        backing_share = (self._surely(Kind.BACKING) > 0).mean()
        return bool(is_sure.mean() > SURE_SHARE and backing_share > BACKING_SHARE and self.piece_share() > PIECE_SHARE)

    def chances_of(self, region: Region) -> np.ndarray:
        """The mean probability of each `Kind`."""
        rows, columns = self.chances.shape[:2]
        width, height = self.size
        y, x = np.unravel_index(np.flatnonzero(region.mask)[:: region.area_px // SAMPLES + 1], region.mask.shape)
        return self.chances[(y + region.top) * rows // height, (x + region.left) * columns // width, :CONTACT].mean(0)


def view_of(picture: np.ndarray, side_px: int) -> np.ndarray:
    height, width = picture.shape[:2]
    zoom = min(side_px / (height * width) ** 0.5, MOST_ZOOM)
    size = [max(round(side * zoom / STRIDE_PX), 1) * STRIDE_PX for side in (width, height)]
    return cv2.resize(picture, size, interpolation=cv2.INTER_AREA if zoom < 1 else cv2.INTER_LINEAR)


def look_over(small: np.ndarray, survey: Survey) -> Overview:
    height, width = small.shape[:2]
    return Overview(survey(view_of(small, VIEW_PX)), (width, height))
