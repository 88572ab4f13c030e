"""Each case here has bitten a real archive."""

import base64
import io
import struct
import zlib

import cv2
import imagecodecs
import numpy as np
import pylibjxl
import pytest
import pyvips
import tifffile
from PIL import Image
from psd_tools import PSDImage
from reportlab.lib.utils import ImageReader
from reportlab.pdfgen.canvas import Canvas
from support import PHOTOS, pixels

from archive_restore.errors import ScanError
from archive_restore.readers.decode import PictureFile, decode
from archive_restore.readers.file_names import is_clutter, side_of
from archive_restore.readers.page_copies import find_copies

RGB = np.ascontiguousarray(pixels(PHOTOS[1])[100:228, 200:392])
HEIC = (
    "AAAAHGZ0eXBoZWljAAAAAG1pZjFoZWljbWlhZgAAAX1tZXRhAAAAAAAAACFoZGxyAAAAAAAAAABwaWN0AAAAAAAAAAAAAAAAAAAAACJpbG9jAAAA"
    "AERAAAEAAQAAAAABoQABAAAAAAAAAFMAAAAjaWluZgAAAAAAAQAAABVpbmZlAgAAAAABAABodmMxAAAAAA5waXRtAAAAAAABAAAA/WlwcnAAAADd"
    "aXBjbwAAAHZodmNDAQNwAAAAkAAAAAAAHvAA/P34+AAADwNgAAEAGEABDAH//wNwAAADAJAAAAMAAAMAHroCQGEAAQAqQgEBA3AAAAMAkAAAAwAA"
    "AwAeoCCBBZbq5Ka5uAhoMCAAAAMDIAAAAwAhYgABAAZEAcFzwIkAAAATY29scm5jbHgAAQANAAaAAAAAFGlzcGUAAAAAAAAAQAAAAEAAAAAoY2xh"
    "cAAAADAAAAABAAAAIAAAAAH////wAAAAAv///+AAAAACAAAAEHBpeGkAAAAAAwgICAAAABhpcG1hAAAAAAAAAAEAAQWBAgMFhAAAAFttZGF0AAAA"
    "TygBrwng40ialv/vq//9LDkO7RTG75/z3t3cE//DekN8p+v0pu9fCTfiNHfNLm3SJdbTcK5QjN+5lxi36Pu7BlvRz26wCcXrrtgUtJkmyBg="
)


def pillow(array, kind, **options):
    stream = io.BytesIO()
    (array if isinstance(array, Image.Image) else Image.fromarray(array)).save(stream, kind, **options)
    return stream.getvalue()


def tiff(*pages, bigtiff=False, byteorder=None, **options):
    stream = io.BytesIO()
    with tifffile.TiffWriter(stream, bigtiff=bigtiff, byteorder=byteorder) as writer:
        for page in pages:
            writer.write(page, **options)
    return stream.getvalue()


def vips(array=RGB):
    return pyvips.Image.new_from_array(array, interpretation="srgb")


def mean_error(data, expected):
    return np.abs(decode(data).pixels.astype(int) - expected).mean()


def psd(array):
    stream = io.BytesIO()
    PSDImage.frompil(Image.fromarray(array)).save(stream)
    return stream.getvalue()


def bmp(body, bits, compression, table=b""):
    """Of RGB's size. `table` is its palette, or the masks of its channels."""
    start = 54 + len(table)
    header = struct.pack("<IiiHHIIiiII", 40, 192, 128, 1, bits, compression, len(body), 0, 0, 0, 0)
    return b"BM" + struct.pack("<III", start + len(body), 0, start) + header + table + body


def bit_field_bmp():
    red, green, blue = RGB[::-1].astype("<u4").transpose(2, 0, 1)
    masks = struct.pack("<III", 255 << 24, 255 << 4, 255 << 16)
    return bmp((red << 24 | green << 4 | blue << 16).tobytes(), 32, 3, masks)


def pdf(*pages, **options):
    """Each page is a function that draws it."""
    stream = io.BytesIO()
    canvas = Canvas(stream, **options)
    for draw in pages:
        draw(canvas)
        canvas.showPage()
    canvas.save()
    return stream.getvalue()


def place(canvas, array, left=31.3, bottom=47.7, dpi=300):
    size = 72 * np.array(array.shape[1::-1]) / dpi
    canvas.drawImage(ImageReader(Image.fromarray(array)), left, bottom, *size, mask="auto")


def pages_of(data):
    file = PictureFile(data)
    return [file.decode(number) for number in file.pictures]


def scaled(white, dtype=np.uint16):
    return np.rint(RGB * (white / 255)).astype(dtype)


PLANES = {"planarconfig": "separate", "photometric": "rgb"}
WHOLE = {
    "16-bit jpeg 2000": lambda: imagecodecs.jpeg2k_encode(scaled(65_535), level=0),
    "12-bit jpeg 2000": lambda: imagecodecs.jpeg2k_encode(scaled(4095), level=0, bitspersample=12),
    "jpeg xl": lambda: imagecodecs.jpegxl_encode(RGB, lossless=True, effort=1),
    "ppm": lambda: pillow(RGB, "PPM"),
    "10-bit ppm": lambda: b"P6\n# scanimage\n192 128\n1023\n" + scaled(1023, ">u2").tobytes(),
    "psd": lambda: psd(RGB),
    "bmp with bit fields": bit_field_bmp,
    "zstd tiff": lambda: tiff(RGB, compression="zstd"),
    "big-endian tiff": lambda: tiff(scaled(65_535), byteorder=">"),
    "tiled planar tiff": lambda: tiff(RGB.transpose(2, 0, 1), tile=(48, 48), compression="zlib", **PLANES),
    "12-bit tiff": lambda: tiff(scaled(4095), bitspersample=12),
    "12 bits in 16": lambda: tiff(scaled(4095), extratags=[(281, "H", 3, (4095,) * 3)]),
    "float tiff": lambda: tiff(RGB / np.float32(255), photometric="rgb"),
    "float tiff up to 255": lambda: tiff(RGB.astype(float), photometric="rgb"),
    "tiff with infrared": lambda: tiff(np.dstack([RGB, RGB[::-1, :, 0]]), extrasamples=[0], photometric="rgb"),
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
    assert scan.dpi == 0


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


def test_a_master_in_a_sub_image_is_read():
    stream = io.BytesIO()
    with tifffile.TiffWriter(stream) as writer:
        writer.write(RGB[::8, ::8], subifds=1, subfiletype=1)
        writer.write(RGB)
    assert np.array_equal(decode(stream.getvalue()).pixels, RGB)
    assert len(PictureFile(stream.getvalue()).pages) == 1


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


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "JPEG2000", "JXL"])
def test_an_icc_profile_is_applied(kind):
    wide = vips().icc_transform("p3", input_profile="srgb")
    array = wide.numpy()
    profile = wide.get("icc-profile-data")
    if kind == "JXL":
        data = pylibjxl.encode(array, effort=1, lossless=True, icc=profile)
    elif kind == "JPEG2000":
        data = jp2_with_profile(array, profile)
    else:
        data = pillow(array, kind, icc_profile=profile)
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


def test_every_page_is_read_and_only_true_copies_are_told_apart():
    other = np.ascontiguousarray(RGB[:64, :96])  # shaped like a thumbnail
    thumbnail = np.asarray(Image.fromarray(RGB).resize((24, 16)))
    data = tiff(thumbnail, RGB, other, RGB[::-1], RGB[::2, ::2])
    assert [page.pixels.shape[0] for page in pages_of(data)] == [16, 128, 64, 128, 64]
    assert np.array_equal(decode(data, 4).pixels, RGB[::-1])
    assert find_copies(data, PictureFile(data).pictures) == {1: 2, 5: 2}
    assert len(pages_of(vips().tiffsave_buffer(pyramid=True, tile=True, tile_width=32, tile_height=32))) == 1


def test_a_tiff_that_ends_before_its_next_page_says_so():
    data = tiff(RGB, RGB[::-1])
    second = tifffile.TiffFile(io.BytesIO(data)).pages[1].offset
    assert "missing" in PictureFile(data[:second]).pages[2].why


def test_a_tiff_with_a_huge_tag_and_one_huge_strip_is_read():
    data = tiff(np.full((7500, 7500), 9, np.uint8), rowsperstrip=7500, extratags=[(37724, 7, 2**25, bytes(2**25))])
    assert decode(data).pixels[-1, -1].tolist() == [9, 9, 9]


def test_a_tiffs_alpha_is_found_in_any_plane_and_may_be_premultiplied_or_undescribed():
    alpha = np.where(RGB[..., 0] > 128, 255, 170).astype(np.uint8)
    rgba = np.dstack([RGB, alpha])
    planar = tiff(np.stack([RGB[..., 1], alpha]), planarconfig="separate", photometric="minisblack", extrasamples=[2])
    assert np.array_equal(decode(planar).pixels, rgba[..., [1, 1, 1, 3]])
    assert mean_error(tiff(np.dstack([RGB, ~alpha, alpha]), photometric="rgb", extrasamples=[0, 2]), rgba) == 0
    multiplied = np.dstack([np.rint(RGB * (alpha[..., None] / 255)), alpha]).astype(np.uint8)
    assert mean_error(tiff(multiplied, photometric="rgb", extrasamples=[1]), rgba) < 0.5
    assert mean_error(cv2.imencode(".tif", rgba[..., [2, 1, 0, 3]])[1].tobytes(), rgba) == 0


def test_lab_ycbcr_and_white_as_zero():
    lab = vips().colourspace("lab").numpy()
    in_8_bits = np.rint(lab * [2.55, 1, 1]).astype(int).astype(np.uint8)
    in_16_bits = np.rint(lab * [655.35, 256, 256]).astype(int).astype(np.uint16)
    assert mean_error(tiff(in_8_bits, photometric="cielab"), RGB) < 1
    assert mean_error(tiff(in_8_bits ^ np.uint8([0, 128, 128]), photometric="icclab"), RGB) < 1
    assert mean_error(tiff(in_16_bits, photometric="cielab"), RGB) < 1
    assert mean_error(pillow(Image.fromarray(RGB).convert("YCbCr"), "TIFF"), RGB) < 1.5
    assert mean_error(tiff(RGB, compression="jpeg", compressionargs={"level": 98}), RGB) < 3
    assert mean_error(tiff(~RGB[..., 1], photometric="miniswhite"), RGB[..., [1, 1, 1]]) == 0
    assert mean_error(pillow(Image.fromarray(RGB).convert("CMYK"), "JPEG2000"), RGB) == 0


@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_of_a_tiff_is_applied_as_libvips_does(orientation):
    for data in (
        pillow(RGB, "TIFF", tiffinfo={274: orientation}),
        pillow(RGB[..., 0] > 128, "TIFF", compression="group4", tiffinfo={274: orientation}),
    ):
        upright = pyvips.Image.new_from_buffer(data, "").autorot().colourspace("srgb").numpy()
        assert np.array_equal(decode(data).pixels, upright)


def test_a_bmp_in_runs_of_4_bits():
    levels = RGB[..., 1] >> 4
    palette = np.repeat(17 * np.arange(16, dtype=np.uint8), 4).tobytes()
    rows = (b"\0\xbf" + (row[::2] << 4 | row[1::2]).tobytes() + bytes([1, row[-1] << 4, 0, 0]) for row in levels[::-1])
    assert np.array_equal(decode(bmp(b"".join(rows) + b"\0\1", 4, 2, palette)).pixels[..., 0], 17 * levels)


def test_heic_and_avif():
    """No encoder of HEIC is installed, so this one was made from `halves` once."""
    halves = np.repeat(np.uint8([[[200, 60, 40], [30, 90, 160]]] * 32), 24, axis=1)
    assert mean_error(base64.b64decode(HEIC), halves) < 2
    assert mean_error(vips(halves).heifsave_buffer(compression="av1", Q=90, effort=0, bitdepth=10), halves) < 2


def test_a_pngs_gamma_is_applied_unless_it_is_a_displays():
    def png_with_gamma(array, gamma):
        data = vips(array).copy(interpretation="rgb16" if array.itemsize == 2 else "srgb").pngsave_buffer()
        chunk = b"gAMA" + struct.pack(">I", gamma)
        return data[:33] + struct.pack(">I", 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) + data[33:]

    light = np.rint(65_535 * vips().colourspace("scrgb").numpy()).astype(np.uint16)
    assert mean_error(png_with_gamma(light, 100_000), RGB) < 0.6
    assert mean_error(png_with_gamma(RGB, 45_455), RGB) == 0


def test_a_jpeg_2000s_resolution_for_display_counts():
    data = pillow(RGB, "JPEG2000")
    header = data.index(b"jp2h") - 4
    end = header + int.from_bytes(data[header : header + 4])
    box = struct.pack(">I4sI4s4H2B", 26, b"res ", 18, b"resd", 600, 254, 600, 254, 4, 4)
    tagged = data[:header] + struct.pack(">I", end - header + 26) + data[header + 4 : end] + box + data[end:]
    assert decode(tagged).dpi == 600


def test_a_resolution_with_no_unit_is_not_believed():
    jpeg = bytearray(pillow(RGB, "JPEG", dpi=(72, 72)))
    jpeg[13] = 0
    png = bytearray(pillow(RGB, "PNG", dpi=(300, 300)))
    start = png.index(b"pHYs")
    png[start + 12] = 0
    png[start + 13 : start + 17] = struct.pack(">I", zlib.crc32(png[start : start + 13]))
    exif = Image.Exif()
    exif.update({282: 300, 283: 300, 296: 1})
    files = bytes(jpeg), bytes(png), pillow(RGB, "JPEG", exif=exif), tiff(RGB, resolution=(72, 72), resolutionunit=1)
    assert [decode(data).dpi for data in files] == [0, 0, 0, 0]
    assert decode(tiff(RGB, resolution=(118.11, 118.11), resolutionunit=3)).dpi == 300


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "TIFF", "BMP"])
def test_unequal_resolutions_give_square_pixels_except_in_earlier_archives(kind):
    data = pillow(RGB, kind, dpi=(300, 600))
    (page,) = pages_of(data)
    assert (page.pixels.shape, page.dpi) == ((128, 384, 3), 600)
    assert decode(data).pixels.shape == RGB.shape
    assert pages_of(pillow(RGB, kind, dpi=(300, 72)))[0].pixels.shape == RGB.shape


def test_the_scans_in_a_pdf_keep_their_very_pixels_however_they_were_laid():
    cut_out = np.dstack([RGB, np.where(RGB[..., 0] > 128, 255, 0).astype(np.uint8)])

    def in_bands_under_hidden_text(canvas):
        place(canvas, RGB[:50], bottom=100 + 78 * 72 / 300)
        place(canvas, RGB[50:], bottom=100)
        canvas.drawString(35, 110, "recognised", mode=3)

    def in_a_form(canvas):
        canvas.beginForm("scan")
        place(canvas, RGB, dpi=300)
        canvas.endForm()
        canvas.translate(50, 60)
        canvas.scale(2, 2)
        canvas.doForm("scan")

    def askew(canvas):
        canvas.rotate(2)
        place(canvas, RGB, dpi=137)

    def two_apart(canvas):
        place(canvas, RGB[::-1])
        place(canvas, cut_out, left=300)

    def on_a_turned_page(canvas):
        canvas.setPageRotation(90)
        place(canvas, RGB)

    data = pdf(in_a_form, askew, two_apart, on_a_turned_page, lambda canvas: canvas.drawString(9, 9, "Box 4"))
    formed, straightened, flipped, clear, turned = pages_of(data)
    assert [page.dpi for page in pages_of(data)] == [150, 0, 300, 300, 300]
    assert PictureFile(data).pages[6].why == "page with no scan on it"
    for page, expected in ((formed, RGB), (straightened, RGB), (flipped, RGB[::-1]), (turned, np.rot90(RGB, -1))):
        assert np.array_equal(page.pixels, expected)
    assert np.array_equal(clear.pixels[..., 3], cut_out[..., 3])
    assert mean_error(pdf(in_bands_under_hidden_text), RGB) < 1
    assert mean_error(pillow(RGB[..., 0] > 128, "PDF", resolution=200), 255 * (RGB[..., :1] > 128)) == 0


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: b"PK\3\4" + bytes(99), "a zip file is not supported: unpack it"),
        (lambda: b"AT&TFORM" + bytes(99), "DjVu is not supported: convert it"),
        (lambda: pdf(lambda canvas: place(canvas, RGB), encrypt="secret"), "password is not supported: save it"),
        (lambda: pdf(lambda canvas: canvas.drawString(9, 9, "Notes")), "no scan on any page is not supported"),
        (lambda: tiff(RGB[..., 0], photometric="cfa"), "colours are CFA is not supported: save it"),
        (lambda: imagecodecs.jpeg8_encode(scaled(4095), bitspersample=12), "not supported: save it"),
    ],
)
def test_what_is_whole_and_refused_is_named_with_the_remedy(make, reason):
    with pytest.raises(ScanError, match=reason):
        decode(make())
