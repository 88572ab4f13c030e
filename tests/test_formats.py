"""Each case here has bitten a real archive."""

import io
import struct
import zlib

import numpy as np
import pytest
import pyvips
import tifffile
from PIL import Image
from support import PHOTOS, pixels

from archive_restore.errors import ScanError
from archive_restore.readers.decode import decode
from archive_restore.readers.file_names import find_masks, is_clutter, side_of

RGB = np.ascontiguousarray(pixels(PHOTOS[1])[100:228, 200:392])


def pillow(array, kind, **options):
    stream = io.BytesIO()
    (array if isinstance(array, Image.Image) else Image.fromarray(array)).save(stream, kind, **options)
    return stream.getvalue()


def tiff(*pages, bigtiff=False, **options):
    stream = io.BytesIO()
    with tifffile.TiffWriter(stream, bigtiff=bigtiff) as writer:
        for page in pages:
            writer.write(page, **options)
    return stream.getvalue()


def vips(array=RGB):
    return pyvips.Image.new_from_array(array, interpretation="srgb")


def mean_error(data, expected):
    return np.abs(decode(data).pixels.astype(int) - expected).mean()


WHOLE = {
    "png": lambda: pillow(RGB, "PNG"),
    "16-bit png": lambda: vips().colourspace("rgb16").pngsave_buffer(),
    "bmp": lambda: pillow(RGB, "BMP"),
    "webp": lambda: pillow(RGB, "WEBP", lossless=True),
    "jpeg 2000": lambda: pillow(RGB, "JPEG2000"),
    "jpeg 2000 codestream": lambda: pillow(RGB, "JPEG2000", no_jp2=True),
    "lzw tiff": lambda: pillow(RGB, "TIFF", compression="tiff_lzw"),
    "packbits tiff": lambda: pillow(RGB, "TIFF", compression="packbits"),
    "16-bit tiff": lambda: tiff(RGB.astype(np.uint16) * 257),
    "tiled bigtiff": lambda: tiff(RGB, bigtiff=True, tile=(64, 64), compression="zlib"),
    "planar tiff": lambda: tiff(RGB.transpose(2, 0, 1), planarconfig="separate", photometric="rgb"),
    "tiff with its thumbnail first": lambda: tiff(RGB[::8, ::8], RGB),
    "tiff with its thumbnail last": lambda: tiff(RGB, RGB[::8, ::8]),
}


@pytest.mark.parametrize("kind", WHOLE)
def test_lossless_formats_give_the_very_pixels(kind):
    scan = decode(WHOLE[kind]())
    assert np.array_equal(scan.pixels, RGB)
    assert (scan.dpi, scan.unread_pages) == (0, 0)


@pytest.mark.parametrize("kind", [*(kind for kind in WHOLE if "last" not in kind), "jpeg", "progressive jpeg"])
def test_a_truncated_file_is_refused_and_not_read_in_part(kind):
    data = WHOLE[kind]() if kind in WHOLE else pillow(RGB, "JPEG", progressive=kind != "jpeg")
    with pytest.raises(ScanError, match="damaged or cut short"):
        decode(data[: len(data) * 3 // 4])


def test_a_jpeg_with_stray_bytes_is_whole_and_one_with_a_gap_is_not():
    data = pillow(RGB, "JPEG", quality=95)
    assert np.array_equal(decode(data[:-2] + bytes(500) + data[-2:]).pixels, decode(data).pixels)
    with pytest.raises(ScanError, match="damaged or cut short"):
        decode(data[: len(data) // 2] + data[-2:])


def test_a_master_in_a_sub_image_is_read_and_further_pages_are_counted():
    stream = io.BytesIO()
    with tifffile.TiffWriter(stream) as writer:
        writer.write(RGB[::8, ::8], subifds=1, subfiletype=1)
        writer.write(RGB)
    assert np.array_equal(decode(stream.getvalue()).pixels, RGB)
    assert decode(tiff(RGB, RGB[::-1], RGB[::8, ::8])).unread_pages == 1


@pytest.mark.parametrize("save", [tiff, lambda grey: pillow(grey, "PNG"), lambda grey: pillow(grey, "JPEG2000")])
def test_16_bit_grey_is_scaled_and_not_clipped(save):
    assert np.array_equal(decode(save(RGB[..., 1].astype(np.uint16) * 257)).pixels, RGB[..., [1, 1, 1]])


def test_palette_bilevel_and_grey_with_alpha():
    palette = Image.fromarray(RGB).quantize(64)
    alpha = np.where(RGB[..., 0] > 128, 255, 0).astype(np.uint8)
    for kind in ("PNG", "BMP", "TIFF", "GIF"):
        assert np.array_equal(decode(pillow(palette, kind)).pixels[..., :3], np.asarray(palette.convert("RGB")))
    assert np.array_equal(decode(pillow(alpha > 0, "TIFF", compression="group4")).pixels[..., 0], alpha)
    grey_alpha = np.dstack([RGB[..., 1], alpha])
    assert np.array_equal(decode(pillow(grey_alpha, "PNG")).pixels, grey_alpha[..., [0, 0, 0, 1]])


def test_cmyk_goes_through_its_profile_or_else_the_plain_formula():
    dull = (RGB // 2 + 64).astype(np.uint8)
    with_profile = vips(dull).icc_transform("cmyk", input_profile="srgb").tiffsave_buffer()
    assert mean_error(with_profile, dull) < 3
    inks = Image.fromarray(dull).convert("CMYK")
    assert mean_error(pillow(inks, "TIFF"), dull) < 2
    assert mean_error(pillow(inks, "JPEG", quality=98), dull) < 2


def jp2_with_profile(array, profile):
    data = pillow(array, "JPEG2000")
    header = data.index(b"jp2h") - 4
    colour = data.index(b"colr") - 4
    box = struct.pack(">I", len(profile) + 11) + b"colr\x02\0\0" + profile
    size = struct.pack(">I", int.from_bytes(data[header : header + 4]) + len(box) - 15)
    return data[:header] + size + data[header + 4 : colour] + box + data[colour + 15 :]


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "JPEG2000"])
def test_an_icc_profile_is_applied(kind):
    wide = vips().icc_transform("p3", input_profile="srgb")
    array = wide.numpy()
    profile = wide.get("icc-profile-data")
    data = jp2_with_profile(array, profile) if kind == "JPEG2000" else pillow(array, kind, icc_profile=profile)
    assert np.abs(array.astype(int) - RGB).mean() > 4
    assert mean_error(data, RGB) < 0.6


@pytest.mark.parametrize("kind", ["JPEG", "TIFF", "PNG", "WEBP"])
@pytest.mark.parametrize(
    ("orientation", "stored"), [(3, np.rot90(RGB, 2)), (6, np.rot90(RGB)), (8, np.rot90(RGB, -1)), (2, RGB[:, ::-1])]
)
def test_an_exif_turn_is_applied_once(kind, orientation, stored):
    exif = Image.Exif()
    exif[274] = orientation
    options = {} if kind in ("TIFF", "PNG") else {"quality": 98}
    assert mean_error(pillow(np.ascontiguousarray(stored), kind, exif=exif, **options), RGB) < 3


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "TIFF", "BMP"])
@pytest.mark.parametrize(("tag", "believed"), [(300, 300), (600, 600), (72, 0), (96, 0), (1, 0)])
def test_a_default_resolution_is_not_believed(kind, tag, believed):
    assert decode(pillow(RGB, kind, dpi=(tag, tag))).dpi == believed


def test_a_cameras_nominal_resolution_is_not_believed():
    exif = Image.Exif()
    exif.get_ifd(0x8769)[0x920A] = 50.0
    exif[282] = exif[283] = 300
    assert decode(pillow(RGB, "JPEG", dpi=(300, 300), exif=exif)).dpi == 0


def test_a_350_megapixel_master_is_read():
    master = pyvips.Image.black(20_000, 17_500).tiffsave_buffer(compression="deflate", tile=True, bigtiff=True)
    assert decode(master).pixels.shape == (17_500, 20_000, 3)


def test_a_picture_past_the_limit_is_refused_from_its_header():
    data = bytearray(pillow(RGB, "PNG"))
    data[16:24] = struct.pack(">II", 60_000, 60_000)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    with pytest.raises(ScanError, match="60000 x 60000 px is over the limit of 600 megapixels"):
        decode(bytes(data))


def test_clutter_is_known_by_name():
    assert all(map(is_clutter, ["Thumbs.db", "box/._x.tif", ".DS_Store", "__MACOSX/a.png", "Notes.TXT", "list.xlsx"]))
    assert not any(map(is_clutter, ["a.TIF", "my.notes/b.Jpeg", "no suffix", "letter.pdf"]))


def test_masks_are_found_under_their_usual_names():
    pairs = {"a.tif": "a_mask.png", "B.JPG": "b.jpg.MASK.png", "x/c.tif": "x/masks/c.png", "d.png": "mask_d.png"}
    assert find_masks([*pairs, *pairs.values(), "theatre_mask.jpg", "e.tif"]) == pairs


@pytest.mark.parametrize(
    ("front", "back"),
    [
        ("P12r.tif", "p12v.JPG"),
        ("a_recto_ir.jpg", "a_verso_ir.jpg"),
        ("Recto/7.tif", "Verso/7.tif"),
        ("x front.png", "x back.png"),
        ("998-R_v2.tif", "998-V_v2.tif"),
    ],
)
def test_sides_are_known_by_their_usual_names(front, back):
    assert (side_of(front)[1], side_of(back)[1]) == ("recto", "verso")
    assert side_of(front)[0] == side_of(back)[0]
    assert side_of("river_overview_v2.tif")[1] == ""
