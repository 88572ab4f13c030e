// What every view uses. Text reaches the page only as text nodes, never as markup.

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  fill(made, ...children);
  return made;
}

export function fill(parent, ...children) {
  parent.replaceChildren(...children.flat(2).filter((child) => child || child === 0));
}

export const faint = (...children) => element("p", { className: "faint" }, ...children);
export const row = (...children) => element("div", { className: "row" }, ...children);
export const link = (href, text) => element("a", { href }, text);
export const count = (n, one, many = `${one}s`) => `${n.toLocaleString("en")} ${n === 1 ? one : many}`;
export const percent = (p) => `${(Math.floor(p * 1000) / 10).toFixed(1)}%`;

export function button(text, key, onclick, className = "") {
  return element("button", { onclick, className }, text, key && element("kbd", {}, key));
}

export function choice(options, value, onchange) {
  const items = Object.entries(options).map(([key, text]) => element("option", { value: key, selected: key === value }, text));
  return element("select", { onchange: (event) => { event.target.blur(); onchange(event.target.value); } }, items);
}

export const BANDS = [
  [0.98, "#3ecf6e", "98% or more"], [0.9, "#f2d13c", "90% to 98%"], [0, "#ff5d45", "under 90%"],
];
export const CHECKED = "#59b0ff";
export const colourOf = (probability) => BANDS.find(([least]) => probability >= least)[1];

export function dot(colour) {
  const made = element("span", { className: "dot" });
  made.style.background = colour;
  return made;
}

let noticeTimer;
export function notice(text, error = false) {
  const box = document.querySelector("#notice");
  Object.assign(box, { textContent: text, hidden: false, className: error ? "error" : "" });
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => { box.hidden = true; }, error ? 12000 : 3000);
}

export async function ask(path, body) {
  const options = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(`api/${path}`, options);
  if (response.ok) return response.json();
  const text = await response.text();
  throw new Error(text.startsWith('{"error"') ? JSON.parse(text).error : text);
}

// Verdicts go out one after another, so that an undo never overtakes what it undoes.
let sending = Promise.resolve();
export let unsent = 0;
export function sendVerdict(join, verdict) {
  const body = { a: join.a.id, b: join.b.id, pose: join.pose, verdict, who: document.querySelector("#who").value };
  unsent += 1;
  const sent = sending.then(() => ask("verdicts", body)).finally(() => { unsent -= 1; });
  sending = sent.catch(() => {});
  return sent.then((done) => {
    if (done.others.length) notice(`Not undone: that verdict is by ${done.others.join(" and ")}, and only its author can lift it.`, true);
    else if (done.disputed) notice("Stored. Reviewers disagree about this pair, so it is not locked.", true);
    else if (!done.met) notice("Stored, but not met: the pieces would overlap, another verdict is in the way, or the archive needs a run.", true);
    return done;
  });
}

// The three answers to a seam, for `keys` that has them.
export const answerButtons = (keys) => [
  button("Right", "R", keys.r, "right"), button("Wrong", "W", keys.w, "wrong"), button("Never", "N", keys.n, "wrong"),
];
export const ANSWERS_EXPLAINED = "Wrong: not in this pose. Never: these two are no neighbours in any pose.";

export function describeVerdict({ verdict, posed, who, when, state }) {
  const said = verdict === "right" ? (posed ? "Right" : "Neighbours") : posed ? "Wrong in one pose" : "Never neighbours";
  const tag = state !== "holds" && element("span", { className: "tag warning" }, state);
  return element("p", {}, `${said}: ${who}, ${when.slice(0, 10)}.`, tag);
}

// Verdicts with their two pieces, each with a button that lifts it. `afterwards` shows what came of that.
export function listVerdicts(verdicts, afterwards) {
  return verdicts.map((verdict) => element(
    "div", { className: "verdict" }, describeVerdict(verdict),
    faint(link(`#piece/${verdict.a.id}`, verdict.a.label), " and ", link(`#piece/${verdict.b.id}`, verdict.b.label)),
    button("Undo", "", () => sendVerdict(verdict, "undo").then(afterwards)),
  ));
}

export function describeJoin(join) {
  const reasons = join.reasons.map(([words, favours]) => element("li", {}, `${favours ? "For" : "Against"}: ${words}`));
  const piece = ({ id, label }) => element("li", {}, link(`#piece/${id}`, label));
  return [
    element("p", { className: "figure" }, dot(colourOf(join.probability)), percent(join.probability)),
    element("p", {}, join.used ? "This join was made." : `Not made. It would unite ${join.sizes[0]} and ${join.sizes[1]} pieces.`),
    join.verdicts.map(describeVerdict),
    element("ul", {}, piece(join.a), piece(join.b)),
    reasons.length > 0 && [element("h3", {}, "Why"), element("ul", { className: "reasons" }, reasons)],
  ];
}

// Points and turns are complex numbers, [x, y]; a pose is [turn, shift].
export const times = ([a, b], [c, d]) => [a * c - b * d, a * d + b * c];
export const plus = ([a, b], [c, d]) => [a + c, b + d];
export const minus = ([a, b], [c, d]) => [a - c, b - d];
export const apply = ([turn, shift], point) => plus(times(turn, point), shift);
export const compose = (outer, inner) => [times(outer[0], inner[0]), apply(outer, inner[1])];
export const distance = (p, q) => Math.hypot(...minus(p, q));
export function invert([[a, b], shift]) {
  const turn = [a / (a * a + b * b), -b / (a * a + b * b)];
  return [turn, times([-turn[0], -turn[1]], shift)];
}
