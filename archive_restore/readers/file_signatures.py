"""Which reader a file goes to, by its first bytes; or why it goes to none."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

from archive_restore.errors import ScanError
from archive_restore.readers import rarer_formats, vips_formats
from archive_restore.readers.rasters import NoPicture, Page

Reader = Callable[[bytes], Sequence[Page | NoPicture]]


# These three modules load libraries that most folders of scans never need.
def _tiff_pages(data: bytes) -> Sequence[Page | NoPicture]:
    from archive_restore.readers.tiff_pages import tiff_pages

    return tiff_pages(data)


def _jpeg_2000_pages(data: bytes) -> Sequence[Page | NoPicture]:
    from archive_restore.readers.jpeg_2000 import jpeg_2000_pages

    return jpeg_2000_pages(data)


def _pdf_pages(data: bytes) -> Sequence[Page | NoPicture]:
    from archive_restore.readers.pdf_scans import pdf_pages

    return pdf_pages(data)


_BMP_UP_TO_COMPRESSION = rb"BM.{12}[\x28\x34\x38\x6c\x7c]\0\0\0.{12}"
_READERS: dict[bytes, Reader] = {  # the first that fits is the one
    rb"\x89PNG": vips_formats.png_pages,
    rb"\xff\xd8\xff": vips_formats.jpeg_pages,
    rb"II[*+]\0(?!.{4}CR\x02)|MM\0[*+]": _tiff_pages,
    rb"RIFF.{4}WEBP": vips_formats.webp_pages,
    rb"GIF8": vips_formats.gif_pages,
    rb"\0\0\0\x0cjP  |\xff\x4f\xff\x51": _jpeg_2000_pages,
    rb"\0\0\0\x0cJXL |\xff\x0a": rarer_formats.jpeg_xl_pages,
    rb".{4}ftyp(.{4}){0,8}avi[fs]": vips_formats.avif_pages,
    rb".{4}ftyp(hei[cxms]|hev[cx]|m[is]f1)": rarer_formats.heic_pages,
    rb"P[1-7]\s": rarer_formats.pnm_pages,
    rb"8BPS": rarer_formats.psd_pages,
    _BMP_UP_TO_COMPRESSION + rb"[\x01\x02]": rarer_formats.run_length_bmp_pages,
    _BMP_UP_TO_COMPRESSION + rb"\x03": rarer_formats.bit_field_bmp_pages,
    rb"BM.{13}\0\0\0": rarer_formats.plain_bmp_pages,
    rb"[^%]{0,32}%PDF-": _pdf_pages,
}

_UNPACK = "unpack it into the folder of scans"
_CONVERT = "convert it to TIFF or PNG"
_REFUSED = {  # each with its name and the remedy
    rb"PK(\x03\x04|\x05\x06|\x07\x08)": ("a zip file", _UNPACK),
    rb"7z\xbc\xaf": ("a 7z file", _UNPACK),
    rb"Rar!": ("a RAR file", _UNPACK),
    rb"\x1f\x8b": ("a gzip file", _UNPACK),
    rb"BZh\d": ("a bzip2 file", _UNPACK),
    rb"\xfd7zXZ": ("an xz file", _UNPACK),
    rb"\x28\xb5\x2f\xfd": ("a Zstandard file", _UNPACK),
    rb".{257}ustar": ("a tar file", _UNPACK),
    rb"II\*\0.{4}CR|IIR[OS]|IIU\0|FUJIFILM|FOVb|.{4}ftypcrx": ("a camera raw file", _CONVERT),
    rb".{4}(ftyp|moov)|RIFF.{4}AVI |\x1a\x45\xdf\xa3": ("a video", "save its frames as TIFF or PNG"),
    rb"AT&TFORM": ("DjVu", _CONVERT),
    rb"II\xbc": ("JPEG XR", _CONVERT),
    rb"\x76\x2f\x31\x01": ("OpenEXR", _CONVERT),
    rb"#\?R(ADIANCE|GBE)": ("Radiance HDR", _CONVERT),
    rb"P[Ff]\s": ("PFM", _CONVERT),
    rb"gimp xcf": ("GIMP's XCF", _CONVERT),
    rb".{128}DICM": ("DICOM", _CONVERT),
    rb"SIMPLE  =": ("FITS", _CONVERT),
    rb"\x97JB2": ("JBIG2", _CONVERT),
    rb"qoif": ("QOI", _CONVERT),
    rb"\x0a[\0\x02-\x05]\x01": ("PCX", _CONVERT),
    rb"%!PS|\xc5\xd0\xd3\xc6": ("PostScript", _CONVERT),
    rb".{0,400}<svg": ("SVG", _CONVERT),
    rb"version https://git-lfs": ("a Git LFS pointer", "fetch the file itself, with `git lfs pull`"),
}


def reader_of(data: bytes) -> Reader:
    if not data:
        raise ScanError("the file is empty")
    for signature, reader in _READERS.items():
        if re.match(signature, data, re.DOTALL):
            return reader
    for signature, (name, remedy) in _REFUSED.items():
        if re.match(signature, data, re.DOTALL):
            raise ScanError(f"{name} is not supported: {remedy}")
    raise ScanError(
        "not a TIFF, JPEG, JPEG 2000, JPEG XL, PNG, PDF, HEIC, AVIF, WebP, BMP, GIF, PNM or PSD file: "
        f"if it is a picture, {_CONVERT}"
    )
