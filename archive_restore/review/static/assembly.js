// One assembly in deep zoom, with its seams and pieces; and the plate that a piece came from.

import {
  answerButtons, ANSWERS_EXPLAINED, ask, BANDS, button, CHECKED, colourOf, compose, count, describeJoin, distance, dot, element,
  faint, fill, link, listVerdicts, minus, notice, percent, row, sendVerdict, times,
} from "./common.js";
import { Held } from "./placing.js";
import { pathOf, Viewer } from "./viewer.js";

const DEGREE = Math.PI / 180;
const RULED = { right: CHECKED, disputed: "#e07bff" };

function pieceAt(viewer, point) {
  const pen = new OffscreenCanvas(1, 1).getContext("2d");
  return viewer.scene.pieces.find((piece) => pen.isPointInPath(pathOf(piece.outline, true), ...point));
}

function outline(pen, pixel, piece, strokeStyle = "#35d6ff") {
  Object.assign(pen, { strokeStyle, lineWidth: 2 * pixel });
  pen.stroke(pathOf(piece.outline, true));
}

function describePiece(piece) {
  const facts = Object.entries({ file: piece.file, side: piece.side, id: piece.name, ...piece.columns });
  return [element("p", {}, element("b", {}, piece.label)), facts.map(([name, value]) => value && faint(`${name}: ${value}`))];
}

function partnerButton(piece, text, onclick) {
  return element("button", { className: "partner", onclick }, element("img", { src: `pieces/${piece.id}`, alt: "" }), text);
}

export async function showAssembly(main, name, _, chosenId = null) {
  const scene = await ask(`assembly/${name}`), viewer = new Viewer(), details = element("div");
  let piece = null, seam = null, held = null, seamsShown = true;

  const reopen = (id) => { location.hash = `#piece/${id}?${Date.now()}`; };
  const rule = (verdict) => async () => {
    if (!seam) return;
    await sendVerdict(seam, verdict);
    reopen(seam.a.id);
  };

  function select(chosenPiece, chosenSeam = null, chosenHeld = null) {
    [piece, seam, held] = [chosenPiece, chosenSeam, chosenHeld];
    viewer.redraw();
    if (held) {
      fill(
        details, element("h3", {}, "Placing"), describePiece(held.piece), element("p", {}, `Against ${piece.label}.`),
        faint("Drag it, and turn it by the orange handle or with Q and E. Arrow keys nudge it. A click on another piece joins it to that one."),
        row(button("Snap", "S", keys.s), button("Lock", "L", keys.l, "right"), button("Put back", "Esc", keys.escape)),
      );
    } else if (seam) {
      const undo = seam.verdicts.length > 0 && button("Undo", "U", keys.u);
      fill(details, element("h3", {}, "Seam"), describeJoin(seam), row(answerButtons(keys), undo), faint(ANSWERS_EXPLAINED));
    } else if (piece) {
      showPartners();
    } else {
      fill(details, element("h3", {}, "Pieces and seams"), faint("Click one. Drag to pan, and scroll to zoom."));
    }
  }

  async function hold(other, pose) {
    const anchor = piece, full = await ask(`piece/${other.id}`), turn = [Math.hypot(...anchor.pose[0]) * other.scale / anchor.scale, 0];
    const free = [turn, minus(viewer.centre, times(turn, [full.width / 2, full.height / 2]))];
    select(anchor, null, new Held(viewer, full, pose ? compose(anchor.pose, pose) : free));
  }

  async function showPartners() {
    const asked = piece, partners = element("div", { className: "partners" }, faint("Searching the archive...")), found = element("div");
    const rulings = element("div");
    const search = element("input", { type: "search", placeholder: "Inventory number, file or id" });
    search.oninput = async ({ target: { value } }) => {
      const pieces = value ? await ask(`pieces?${new URLSearchParams({ q: value })}`) : [];
      const others = pieces.filter((other) => other.name !== asked.name);
      if (value === search.value) fill(found, others.map((other) => partnerButton(other, other.label, () => hold(other))));
    };
    fill(
      details, element("h3", {}, "Piece"), describePiece(piece), element("p", {}, link(`#plate/${piece.id}`, "Show on its plate")), rulings,
      element("h3", {}, "Place any piece against it"), row(search), found, element("h3", {}, "Best other partners"), partners,
    );
    const verdicts = await ask(`rulings/${asked.id}`);
    fill(rulings, verdicts.length > 0 && element("h3", {}, "Verdicts"), listVerdicts(verdicts, () => reopen(asked.id)));
    const joins = await ask(`partners/${asked.id}`);
    const text = (join) => `${percent(join.probability)}  ${join.b.label}${join.answer && ` (${join.answer})`}`;
    fill(partners, joins.length ? joins.map((join) => partnerButton(join.b, text(join), () => hold(join.b, join.pose))) : faint("None fits."));
  }

  const keys = {
    r: rule("right"), w: rule("wrong"), n: rule("never"), u: rule("undo"),
    h: () => { seamsShown = !seamsShown; viewer.redraw(); },
    f: () => viewer.show(scene), "+": () => viewer.zoomBy(1.5), "-": () => viewer.zoomBy(1 / 1.5),
    q: (event) => held?.turn(-DEGREE * (event.shiftKey ? 15 : 1)),
    e: (event) => held?.turn(DEGREE * (event.shiftKey ? 15 : 1)),
    arrowleft: () => held?.nudge([-1, 0]), arrowright: () => held?.nudge([1, 0]),
    arrowup: () => held?.nudge([0, -1]), arrowdown: () => held?.nudge([0, 1]),
    s: () => held?.snap(piece),
    l: async () => {
      if (!held) return;
      const anchor = piece, done = await held.lock(anchor);
      if (done.met) notice(done.stored ? "Locked." : "You have locked it there already.");
      reopen(anchor.id);
    },
    escape: () => select(held ? piece : null),
  };

  viewer.ongrab = (point) => held?.grab(point);
  viewer.onclick = (point) => {
    const near = (candidate) => candidate.runs.flat().some((spot) => distance(spot, point) * viewer.zoom < 8);
    const hit = !held && seamsShown && scene.seams.find(near), under = pieceAt(viewer, point);
    if (held) select(under && under.id !== held.piece.id ? under : piece, null, held);
    else select(hit ? null : under, hit || null);
  };
  const paths = scene.seams.map((each) => each.runs.map((run) => pathOf(run)));
  viewer.overlay = (pen, pixel) => {
    scene.seams.forEach((each, k) => {
      const strokeStyle = RULED[each.answer] ?? colourOf(each.probability);
      Object.assign(pen, { strokeStyle, lineWidth: (each === seam ? 5 : each.probability < 0.98 ? 3 : 1.5) * pixel });
      if (seamsShown) paths[k].forEach((path) => pen.stroke(path));
    });
    if (piece) outline(pen, pixel, piece);
    held?.draw(pen, pixel);
  };

  const legend = [...BANDS.map(([, colour, text]) => [colour, text]), [RULED.right, "ruled right"], [RULED.disputed, "disputed"]];
  const downloads = Object.entries({ tiff: "TIFF", ora: "Layers (ORA)", pdf: "Report (PDF)" });
  fill(main, viewer.stage, element(
    "aside", {},
    element("h2", {}, `${count(scene.size, "fragment")}, ${scene.material}`), faint(scene.name),
    row(link(`#gallery?q=${scene.cluster}`, "Its cluster"), scene.other_side && link(`#assembly/${scene.other_side}`, "Other face")),
    row(downloads.map(([kind, text]) => element("a", { href: `downloads/${kind}/${name}`, download: "" }, text))),
    faint(legend.map(([colour, text]) => [dot(colour), `${text}  `])),
    row(button("Seams", "H", keys.h), button("Fit", "F", keys.f)),
    details,
  ));
  viewer.show(scene);
  if (scene.size < 3) viewer.zoomBy(0.45); // leave room for a partner
  select(scene.pieces.find(({ id }) => id === chosenId));
  return keys;
}

// A piece is a lasting address, where an assembly's name changes with its members.
export async function showPiece(main, id) {
  return showAssembly(main, (await ask(`piece/${id}`)).assembly, null, id);
}

export async function showPlate(main, id) {
  const scene = await ask(`plate/${id}`), viewer = new Viewer(), chosen = scene.pieces.find((piece) => piece.id === id);
  viewer.overlay = (pen, pixel) => scene.pieces.forEach((piece) => outline(pen, pixel, piece, piece === chosen ? "#ffb020" : "#35d6ff"));
  viewer.onclick = (point) => {
    const piece = pieceAt(viewer, point);
    if (piece) location.hash = `#piece/${piece.id}`;
  };
  fill(main, viewer.stage, element(
    "aside", {}, element("h2", {}, "Plate"), faint(`${count(scene.pieces.length, "piece")}. Click one to see its assembly.`),
    describePiece(chosen), element("p", {}, link(`#piece/${id}`, "Back to its assembly")),
  ));
  viewer.show(scene);
}
