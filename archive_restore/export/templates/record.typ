// The PDF record of one assembly. `pdf_record.py` hands over every text as data, so none is ever read as markup.
#let record = json("record.json")

#set document(title: record.title)
#set page(paper: "a4", margin: (x: 46pt, top: 40pt, bottom: 56pt))
#set text(font: record.font, fallback: false, size: 9pt, ligatures: false, overhang: false)
#show heading.where(level: 1): set text(size: 15pt)
#show heading.where(level: 2): set text(size: 11pt)

// A `Phrase` of `pdf_fonts.py`.
#let phrase(given) = {
  set text(dir: if given.right_to_left { rtl } else { ltr })
  let pieces = given.pieces.map(runs => runs.map(run => text(font: run.font, size: run.zoom * 1em, run.text)).join())
  block(pieces.join(h(0.001pt))) // a line may end at any spacing but one of zero
}

#let listing(widths, headings, rows) = {
  set text(size: 7pt)
  table(
    columns: widths,
    align: left + top,
    inset: (x: 3pt, y: 4pt),
    stroke: (x: none, top: none, bottom: 0.25pt + luma(187)),
    table.header(..headings.map(strong)),
    ..rows.flatten().map(phrase),
  )
}

#let number-tag(number) = circle(radius: 6.5pt, inset: -4pt, fill: white, stroke: 0.25pt + red, {
  set align(center + horizon)
  text(size: 7pt, str(number))
})

#heading(record.title)
#for line in record.lines [#line \ ]

#let (width, height) = record.picture_points.map(side => side * 1pt)
#block(width: width, height: height, {
  image("picture.jpg", width: width, height: height, fit: "stretch")
  for piece in record.pieces {
    place(top + left, polygon(stroke: 0.25pt + red, ..piece.outline.map(((x, y)) => (x * 1pt, y * 1pt))))
  }
  for (index, piece) in record.pieces.enumerate() {
    let (x, y) = piece.centre
    place(top + left, dx: x * 1pt - 6.5pt, dy: y * 1pt - 6.5pt, number-tag(index + 1))
  }
})

== Fragments
#listing((26pt, 86pt, 94pt, 1fr, 172pt), ("No.", "Fragment", "Inventory", "Scan", "SHA-256 of the scan"), record.scans)

== Joins
#listing((36pt, 36pt, 90pt, 70pt, 1fr, 130pt), ("No.", "No.", "Probability", "Verdict", "By", "When"), record.joins)
