// The queue: one seam at a time, close up and in context, with one key for each answer.

import {
  answerButtons, ANSWERS_EXPLAINED, ask, button, choice, count, describeJoin, element, faint, fill, notice, row, sendVerdict,
} from "./common.js";
import { pathOf, Viewer } from "./viewer.js";

const RECOMMENDERS = { default: "Most worth asking", "opt-r": "OPT-R", "opt-rl": "OPT-RL", "unc-r": "UNC-R", "unc-rl": "UNC-RL" };
const SKIPS_REMEMBERED = 300;
const keyOf = (join) => join.a.id + join.b.id;

// These outlast a visit to another view.
const answered = []; // [join, answer]
const passed = new Set(); // skipped, or answered and perhaps still on their way
let recommender = "default", apart = false;

export async function showQueue(main) {
  const close = new Viewer("Close up"), context = new Viewer("In context"), panel = element("aside");
  const scenes = new Map();
  let waiting = [], left = 0, current = null;
  let latestRequest = null; // for questions, while it is on its way

  function sceneOf(join, kind) {
    const key = keyOf(join) + kind;
    if (!scenes.has(key)) scenes.set(key, ask("seam", { a: join.a.id, b: join.b.id, pose: join.pose, kind }));
    return scenes.get(key);
  }

  async function show(join) {
    current = join;
    describe();
    for (const viewer of [close, context]) { viewer.scene = null; viewer.draw(); delete viewer.canvas.dataset.drawn; }
    for (const key of scenes.keys()) if (![join, waiting[0]].some((kept) => kept && key.startsWith(keyOf(kept)))) scenes.delete(key);
    if (!join) return;
    const near = await sceneOf(join, apart ? "apart" : "close");
    if (current !== join) return;
    close.show(near, near.focus, near.span);
    const far = await sceneOf(join, "context");
    if (current !== join) return;
    const whole = 1.1 * Math.max(far.width, far.height);
    if (whole < 7 * far.span) context.show(far);
    else context.show(far, far.focus, 5 * far.span);
    const next = waiting[0] && (await sceneOf(waiting[0], apart ? "apart" : "close"));
    if (next) close.prefetch(next, next.focus, next.span);
  }

  async function refill() {
    const request = ask("questions", { recommender, skipped: [...passed].slice(-SKIPS_REMEMBERED) });
    latestRequest = request;
    if (!current) describe();
    const found = await request;
    if (request !== latestRequest) return; // it may be in another order, or from before a verdict
    latestRequest = null;
    waiting = found.questions.filter((join) => !passed.has(keyOf(join)) && keyOf(join) !== (current && keyOf(current)));
    left = found.left;
    if (current) describe();
    else await show(waiting.shift() ?? null);
  }

  // An answer counts only for a seam that is on the screen, and the next shows while it is being stored.
  async function answer(verdict) {
    const join = current;
    if (!join || (verdict !== "skip" && !close.canvas.dataset.drawn)) return;
    passed.add(keyOf(join));
    const entry = [join, verdict], shown = show(waiting.shift() ?? null);
    answered.push(entry);
    try {
      if (verdict !== "skip") entry.push((await sendVerdict(join, verdict)).stored);
    } catch (error) {
      answered.splice(answered.indexOf(entry), 1);
      throw error;
    } finally {
      if (verdict !== "skip") passed.delete(keyOf(join));
      await refill();
    }
    await shown;
  }

  async function undo() {
    if (!answered.length) return notice("Nothing to undo.");
    const [join, verdict, stored] = answered.pop();
    passed.delete(keyOf(join));
    if (verdict !== "skip" && stored !== 0) await sendVerdict(join, "undo"); // not one that this reviewer had given before
    notice(`Undid "${verdict}".`);
    await show(join);
    return refill();
  }

  const keys = {
    r: () => answer("right"), w: () => answer("wrong"), n: () => answer("never"), s: () => answer("skip"), u: undo,
    a: () => { apart = !apart; return show(current); },
  };

  // The old question leaves the screen at once, since no key can answer it any longer.
  function reorder(chosen) {
    recommender = chosen;
    waiting = [];
    show(null);
    return refill();
  }

  function heading() {
    if (current) return "Do these two belong together?";
    return latestRequest ? "Finding questions…" : "No more questions.";
  }

  function describe() {
    const ruled = answered.filter(([, verdict]) => verdict !== "skip").length;
    fill(
      panel,
      element("h2", {}, heading()),
      current && describeJoin(current),
      current && [row(answerButtons(keys), button("Skip", "S", keys.s)), faint(ANSWERS_EXPLAINED)],
      row(current && button(apart ? "Push together" : "Pull apart", "A", keys.a), button("Undo", "U", keys.u)),
      element("h3", {}, "Order"),
      row(choice(RECOMMENDERS, recommender, reorder)),
      faint(`${count(ruled, "answer")} given; ${count(left, "question")} open.`),
    );
    panel.dataset.question = current ? keyOf(current) : "";
  }

  context.overlay = (pen, pixel) => {
    context.scene.outlines.forEach((outline, k) => {
      Object.assign(pen, { strokeStyle: ["#35d6ff", "#ffb020"][k], lineWidth: 1.5 * pixel });
      pen.stroke(pathOf(outline, true));
    });
  };
  fill(main, close.stage, context.stage, panel);
  refill(); // not awaited: the keys must work once the first seam shows, while later ones are still being fetched
  return keys;
}
