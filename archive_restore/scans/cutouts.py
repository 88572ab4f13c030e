"""The fragments in a scan, each cropped to its own pixels."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass

import cv2
import numpy as np

from archive_restore.errors import ScanError

LEAST_AREA_PX = 16


@dataclass(frozen=True)
class Cutout:
    rgba: np.ndarray  # zero wherever it is transparent
    origin: complex  # where its first pixel lies in the scan
    centre: complex  # its centroid in the scan
    area_px: float

    @property
    def id(self) -> int:
        """Made of its pixels alone, so it survives renaming, re-tagging and lossless conversion."""
        digest = hashlib.sha256(repr(self.rgba.shape).encode())
        digest.update(self.rgba)
        return int.from_bytes(digest.digest()[:8])


def find_cutouts(pixels: np.ndarray) -> list[Cutout]:
    if pixels.shape[2] < 4:
        raise ScanError("it has no transparency, so the fragment's edge is unknown: cut it out and save it with alpha")
    alpha = cv2.extractChannel(pixels, 3)
    moments = cv2.moments(cv2.compare(alpha, 127, cv2.CMP_GT), binaryImage=True)
    if moments["m00"] < LEAST_AREA_PX:
        raise ScanError("it is transparent all over, or nearly")
    left, top, width, height = cv2.boundingRect(alpha)
    box = np.s_[top : top + height, left : left + width]
    rgba = cv2.copyTo(pixels[box], alpha[box])
    return [Cutout(rgba, complex(left, top), complex(moments["m10"], moments["m01"]) / moments["m00"], moments["m00"])]
