"""Draws the README's picture from the output of `make demo`: python docs/before_and_after.py"""

from pathlib import Path

from PIL import Image, ImageOps

GROUND = (244, 242, 238)
sheet = Image.new("RGB", (1500, 600), GROUND)
for number, path in enumerate(sorted(Path("demo/heap/scans").iterdir())):
    piece = ImageOps.scale(Image.open(path), 0.4)
    row, column = divmod(number, 11)
    sheet.paste(piece, (40 + 60 * column - piece.width // 2, 36 + 58 * row - piece.height // 2), piece)
for number, path in enumerate(sorted(Path("demo/restored/assemblies").iterdir())):
    picture = ImageOps.contain(Image.open(path), (240, 280))
    row, column = divmod(number, 3)
    sheet.paste(
        picture, (870 + 125 * row + 250 * column - picture.width // 2, 160 + 280 * row - picture.height // 2), picture
    )
sheet.save("docs/before-and-after.jpg", quality=85)
