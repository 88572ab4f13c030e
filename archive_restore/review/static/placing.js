// A piece held over an assembly: dragged, turned, snapped to a seam and locked.

import { apply, ask, compose, distance, invert, minus, notice, plus, sendVerdict, times } from "./common.js";

export class Held {
  // `pose` takes the piece's own pixels to the scene.
  constructor(viewer, piece, pose) {
    Object.assign(this, { viewer, piece, pose, snappedTo: null });
    this.image = Object.assign(new Image(), { src: `pieces/${piece.id}?scale=${piece.scale}`, onload: viewer.redraw });
    this.middle = [piece.width / 2, piece.height / 2];
    this.radius = 0.55 * Math.hypot(piece.width, piece.height);
  }

  get centre() { return apply(this.pose, this.middle); }

  get handle() {
    const reach = Math.min(this.radius, 220 / this.viewer.zoom / Math.hypot(...this.pose[0]));
    return apply(this.pose, plus(this.middle, [0, -reach]));
  }

  move(pose) {
    Object.assign(this, { pose, snappedTo: null });
    this.viewer.redraw();
  }

  turn(radians, from = this.pose) {
    const turn = [Math.cos(radians), Math.sin(radians)], centre = apply(from, this.middle);
    this.move(compose([turn, minus(centre, times(turn, centre))], from));
  }

  nudge(step) { this.move([this.pose[0], plus(this.pose[1], step)]); }

  grab(start) {
    const from = this.pose, centre = this.centre, [x, y] = apply(invert(from), start);
    const angle = (point) => Math.atan2(point[1] - centre[1], point[0] - centre[0]);
    if (distance(start, this.handle) * this.viewer.zoom < 14) return (point) => this.turn(angle(point) - angle(start), from);
    if (x < 0 || y < 0 || x > this.piece.width || y > this.piece.height) return null;
    return (point) => this.move([from[0], plus(from[1], minus(point, start))]);
  }

  draw(pen, pixel) {
    const [[a, b], shift] = this.pose;
    pen.save();
    pen.transform(a, b, -b, a, ...shift);
    Object.assign(pen, { shadowColor: this.snappedTo ? "#3ecf6e" : "#000", shadowBlur: 12 });
    if (this.image.naturalWidth) pen.drawImage(this.image, -0.5, -0.5, this.piece.width, this.piece.height);
    pen.restore();
    Object.assign(pen, { strokeStyle: "#fff", fillStyle: "#ffb020", lineWidth: pixel });
    pen.beginPath();
    pen.moveTo(...this.centre);
    pen.lineTo(...this.handle);
    pen.stroke();
    pen.beginPath();
    pen.arc(...this.handle, 7 * pixel, 0, 7);
    pen.fill();
    this.viewer.canvas.dataset.held = JSON.stringify([this.centre, this.handle]);
  }

  join(anchor) { return { a: anchor, b: this.piece, pose: compose(invert(anchor.pose), this.pose) }; }

  async snap(anchor) {
    const { pose } = await ask("snap", { a: anchor.id, b: this.piece.id, pose: this.join(anchor).pose });
    if (!pose) return notice(`No seam with ${anchor.label} near here. Bring it closer, or lock it as it lies.`);
    this.move(compose(anchor.pose, pose));
    this.snappedTo = anchor;
    return notice(`Snapped to ${anchor.label}.`);
  }

  lock(anchor) { return sendVerdict(this.join(anchor), "right"); }
}
