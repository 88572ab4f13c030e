// The gallery: assemblies by cluster, searched and sorted.

import { ask, button, choice, colourOf, count, dot, element, faint, fill, link, listVerdicts, percent, row } from "./common.js";

const ORDERS = { size: "Largest first", doubt: "Most doubtful first", new: "Newest first" };

function card(assembly) {
  const { name, weakest, companions } = assembly;
  const picture = element("img", { src: `thumbnails/${name}?${assembly.version}`, loading: "lazy", alt: `Assembly ${name}` });
  return element(
    "div", { className: "card" },
    link(`#assembly/${name}`, picture),
    element("h2", {}, count(assembly.size, "fragment"), assembly.new && element("span", { className: "tag" }, "new")),
    weakest !== null && faint(dot(colourOf(weakest)), `weakest join ${percent(weakest)}`),
    faint(assembly.labels.join(", ")),
    companions > 0 && faint(link(`#gallery?q=${assembly.cluster}`, `In a cluster with ${count(companions, "other")}`)),
  );
}

export async function showUnsettled(main) {
  const verdicts = await ask("unsettled"), list = listVerdicts(verdicts, () => showUnsettled(main));
  const heading = verdicts.length ? "Verdicts that are disputed or not met" : "Every verdict holds.";
  fill(main, element("div", { className: "gallery" }, row(element("h2", {}, heading)), element("div", { className: "cards" }, list)));
}

export async function showGallery(main, _, query) {
  const state = { q: "", order: "size", page: 0, ...Object.fromEntries(query) };
  const cards = element("div", { className: "cards" }), summary = faint(), pager = row();
  let latest = 0, typing;

  async function update(changes) {
    const asked = new URLSearchParams(Object.assign(state, { page: 0 }, changes)), mine = (latest += 1);
    const found = await ask(`gallery?${asked}`), page = Number(state.page);
    if (mine !== latest || !cards.isConnected) return;
    history.replaceState(null, "", `#gallery?${asked}`);
    const all = [count(found.fragments, "fragment"), count(found.joined, "assembly", "assemblies"), count(found.verdicts, "verdict")];
    const unsettled = found.unsettled > 0 && link("#unsettled", `${count(found.unsettled, "verdict")} disputed or not met.`);
    fill(summary, `${found.total.toLocaleString("en")} shown. In all: ${all.join(", ")}. `, unsettled);
    fill(cards, found.cards.map(card));
    const turn = (text, to) => Object.assign(button(text, "", () => update({ page: to })), { disabled: to < 0 || to >= found.pages });
    fill(pager, found.pages > 1 && [turn("Previous", page - 1), `Page ${page + 1} of ${found.pages}`, turn("Next", page + 1)]);
    cards.parentElement.scrollTo(0, 0);
  }

  const search = element("input", { type: "search", placeholder: "Inventory number, file or id", value: state.q });
  search.oninput = () => { clearTimeout(typing); typing = setTimeout(() => update({ q: search.value }), 150); };
  const controls = row(search, choice(ORDERS, state.order, (order) => update({ order })), summary);
  fill(main, element("div", { className: "gallery" }, controls, cards, pager));
  await update({ page: state.page });
}
