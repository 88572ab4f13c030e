"""RGBA pixels as PNG, JPEG and WebP files."""

from __future__ import annotations

import io
import struct

import cv2
import numpy as np
from PIL import Image

JPEG_QUALITY = 88
WEBP_QUALITY = 80
MAX_JPEG_SIDE_PX = 65_500  # libjpeg's limit
_JPEG_COMMENT = b"\xff\xfe"


def fitted(rgba: np.ndarray, side_px: int) -> np.ndarray:
    """No larger than this on either side."""
    height, width = rgba.shape[:2]
    zoom = min(side_px / max(height, width), 1)
    size = max(round(width * zoom), 1), max(round(height * zoom), 1)
    small = cv2.resize(cv2.cvtColor(rgba, cv2.COLOR_RGBA2mRGBA), size, interpolation=cv2.INTER_AREA)
    return cv2.cvtColor(small, cv2.COLOR_mRGBA2RGBA)


def bgr_on_white(rgba: np.ndarray) -> np.ndarray:
    backing = cv2.cvtColor(~rgba[..., 3], cv2.COLOR_GRAY2RGBA)
    return cv2.cvtColor(cv2.add(cv2.cvtColor(rgba, cv2.COLOR_RGBA2mRGBA), backing), cv2.COLOR_RGBA2BGR)


def _encoded_by_opencv(suffix: str, pixels: np.ndarray, *options: int) -> bytes:
    succeeded, data = cv2.imencode(suffix, pixels, list(options))
    if not succeeded:
        raise ValueError(f"{pixels.shape[1]} x {len(pixels)} pixels cannot be stored as {suffix}")
    return data.tobytes()


def png(rgba: np.ndarray) -> bytes:
    return _encoded_by_opencv(".png", cv2.cvtColor(rgba, cv2.COLOR_RGBA2BGRA))


def jpeg_of_bgr(bgr: np.ndarray, quality: int = JPEG_QUALITY) -> bytes:
    return _encoded_by_opencv(".jpg", bgr, cv2.IMWRITE_JPEG_QUALITY, quality)


def jpeg(rgba: np.ndarray) -> bytes:
    """Laid on white."""
    return jpeg_of_bgr(bgr_on_white(rgba))


def with_comment(jpeg_file: bytes, comment: str) -> bytes:
    """The comment goes after the start marker and the JFIF segment, which must come first."""
    (jfif_bytes,) = struct.unpack_from(">H", jpeg_file, 4)
    end = 4 + jfif_bytes
    text = comment.encode()
    return jpeg_file[:end] + _JPEG_COMMENT + struct.pack(">H", 2 + len(text)) + text + jpeg_file[end:]


def webp(rgba: np.ndarray) -> bytes:
    """By Pillow: OpenCV cannot be told to hurry, and takes three times as long."""
    stream = io.BytesIO()
    Image.fromarray(rgba).save(stream, "WEBP", quality=WEBP_QUALITY, method=0)
    return stream.getvalue()
