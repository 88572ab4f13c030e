// Deep zoom: a scene's tiles on a canvas that pans and zooms, with a scale bar.

import { distance, element } from "./common.js";

const TILES_KEPT = 400;
const tiles = new Map();

function tileAt(url, loaded) {
  const image = tiles.get(url) ?? Object.assign(new Image(), { src: url, onerror: () => tiles.delete(url) });
  tiles.delete(url);
  tiles.set(url, image);
  if (tiles.size > TILES_KEPT) tiles.delete(tiles.keys().next().value);
  if (!image.complete) image.addEventListener("load", loaded, { once: true });
  return image.complete && image.naturalWidth ? image : null;
}

export function pathOf(points, closed) {
  const path = new Path2D();
  for (const point of points) path.lineTo(...point);
  if (closed) path.closePath();
  return path;
}

export class Viewer {
  overlay = () => {}; // (context, the scene's pixels to one on the screen)
  onclick = () => {}; // (point)
  ongrab = () => null; // (point) -> a function of each later point, or nothing in order to pan

  constructor(title) {
    this.canvas = element("canvas");
    this.stage = element("div", { className: "stage" }, this.canvas, title && element("span", {}, title));
    this.redraw = () => { this.frame ??= requestAnimationFrame(() => { this.frame = null; this.draw(); }); };
    new ResizeObserver(this.redraw).observe(this.stage);
    this.canvas.onwheel = (event) => {
      event.preventDefault();
      this.zoomBy(Math.exp(-event.deltaY * (event.deltaMode ? 0.05 : 0.002)), this.pointOf(event));
    };
    this.canvas.ondblclick = (event) => this.zoomBy(2, this.pointOf(event));
    this.canvas.onpointerdown = (down) => this.drag(down);
  }

  show(scene, centre = [scene.width / 2, scene.height / 2], span = null) {
    const { clientWidth: width, clientHeight: height } = this.stage;
    const zoom = span ? Math.min(width, height) / span : 0.9 * Math.min(width / scene.width, height / scene.height);
    Object.assign(this, { scene, centre, zoom });
    delete this.canvas.dataset.drawn;
    this.redraw();
  }

  // Fetches the tiles that `show` would need.
  prefetch(scene, centre, span) {
    const zoom = Math.min(this.stage.clientWidth, this.stage.clientHeight) / span;
    for (const [url] of this.visible(scene, centre, zoom, this.levelAt(scene, zoom))) tileAt(url, () => {});
  }

  pointOf({ clientX, clientY }) {
    const box = this.canvas.getBoundingClientRect();
    const offset = [clientX - box.left - box.width / 2, clientY - box.top - box.height / 2];
    return offset.map((side, k) => this.centre[k] + side / this.zoom);
  }

  zoomBy(factor, fixed = this.centre) {
    if (!this.scene) return;
    const zoom = Math.min(Math.max(this.zoom * factor, 100 / Math.max(this.scene.width, this.scene.height)), 40);
    this.centre = fixed.map((side, k) => side + ((this.centre[k] - side) * this.zoom) / zoom);
    this.zoom = zoom;
    this.redraw();
  }

  drag(down) {
    if (!this.scene) return;
    const start = this.pointOf(down), held = this.ongrab(start);
    let moved = false;
    this.canvas.setPointerCapture(down.pointerId);
    this.canvas.onpointermove = (event) => {
      moved ||= distance([event.clientX, event.clientY], [down.clientX, down.clientY]) > 3;
      const point = this.pointOf(event);
      if (held) held(point);
      else if (moved) this.centre = this.centre.map((side, k) => side + start[k] - point[k]);
      this.redraw();
    };
    this.canvas.onlostpointercapture = () => {
      this.canvas.onpointermove = null;
      if (!moved && !held) this.onclick(start);
    };
  }

  levelAt(scene, zoom) {
    const coarsest = Math.ceil(Math.log2(Math.max(scene.width, scene.height) / scene.tile));
    return Math.max(Math.min(Math.floor(-Math.log2(zoom * devicePixelRatio) + 0.3), coarsest, 10), 0);
  }

  *visible(scene, centre, zoom, level) {
    const span = scene.tile * 2 ** level, sizes = [scene.width, scene.height];
    const [[left, right], [top, bottom]] = [this.stage.clientWidth, this.stage.clientHeight].map((side, k) => [
      Math.max(Math.floor((centre[k] - side / 2 / zoom) / span), 0),
      Math.floor(Math.min(centre[k] + side / 2 / zoom, sizes[k] - 1) / span),
    ]);
    for (let row = top; row <= bottom; row += 1) {
      for (let column = left; column <= right; column += 1) {
        yield [`tiles/${scene.key}/${level}/${column}/${row}`, column * span - 0.5, row * span - 0.5, span];
      }
    }
  }

  draw() {
    const { canvas, scene, centre, zoom } = this, { clientWidth: width, clientHeight: height } = this.stage;
    Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
    if (!scene) return;
    const context = canvas.getContext("2d"), level = this.levelAt(scene, zoom), scale = zoom * devicePixelRatio;
    const origin = [canvas.width / 2 - centre[0] * scale, canvas.height / 2 - centre[1] * scale];
    const wanted = [...this.visible(scene, centre, zoom, level)].map(([url, ...box]) => [tileAt(url, this.redraw), ...box]);
    const whole = wanted.every(([image]) => image);
    const standIns = (whole ? [] : [3, 2, 1]).flatMap((up) => [...this.visible(scene, centre, zoom, level + up)]);
    context.imageSmoothingQuality = "high";
    for (const [image, x, y, span] of [...standIns.map(([url, ...box]) => [tiles.get(url), ...box]), ...wanted]) {
      const [left, top, right, bottom] = [x, y, x + span, y + span].map((side, k) => Math.round(origin[k % 2] + side * scale));
      if (image?.naturalWidth) context.drawImage(image, left, top, right - left, bottom - top);
    }
    context.setTransform(scale, 0, 0, scale, ...origin);
    context.lineJoin = context.lineCap = "round";
    this.overlay(context, 1 / zoom);
    context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    this.drawScaleBar(context, height);
    Object.assign(canvas.dataset, { view: JSON.stringify([...centre, zoom]) }, whole && { drawn: scene.key });
  }

  drawScaleBar(context, height) {
    const [perUnit, unit] = this.scene.dpi ? [this.scene.dpi / 25.4, "mm"] : [1, "px"];
    const most = 160 / this.zoom / perUnit, decade = 10 ** Math.floor(Math.log10(most));
    const length = decade * [5, 2, 1].find((step) => step * decade <= most), bar = length * perUnit * this.zoom;
    Object.assign(context, { globalAlpha: 1, fillStyle: "#000a", font: "12px system-ui, sans-serif" });
    context.fillRect(8, height - 42, bar + 20, 34);
    context.fillStyle = "#fff";
    context.fillRect(18, height - 18, bar, 3);
    context.fillText((this.canvas.dataset.scale = `${Number(length.toPrecision(1))} ${unit}`), 18, height - 25);
  }
}
