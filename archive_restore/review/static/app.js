// Shows the view that the address names, and hands it the keys.

import { showAssembly, showPiece, showPlate } from "./assembly.js";
import { element, notice, unsent } from "./common.js";
import { showGallery, showUnsettled } from "./gallery.js";
import { showQueue } from "./queue.js";

const VIEWS = {
  gallery: showGallery, unsettled: showUnsettled, queue: showQueue, assembly: showAssembly, piece: showPiece, plate: showPlate,
};
let keys = {};

async function route() {
  const [path, query] = location.hash.slice(1).split("?"), [given, name] = path.split("/");
  const view = Object.hasOwn(VIEWS, given) ? given : "gallery", main = element("main");
  document.querySelector("main").replaceWith(main); // so that a view which is still loading cannot draw over the next
  for (const tab of document.querySelectorAll("nav a")) tab.ariaCurrent = tab.hash === `#${view}` ? "page" : null;
  keys = {};
  const offered = await VIEWS[view](main, encodeURIComponent(name), new URLSearchParams(query));
  if (main.isConnected) keys = offered ?? {};
}

const who = document.querySelector("#who");
who.value = localStorage.getItem("who") ?? "";
who.onchange = () => { localStorage.setItem("who", who.value); who.blur(); };

addEventListener("keydown", (event) => {
  const key = event.key.toLowerCase(), repeatable = key.startsWith("arrow") || "qe+-".includes(key);
  if (!keys[key] || event.target.matches("input, select") || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  if (repeatable || !event.repeat) keys[key](event);
});
addEventListener("unhandledrejection", ({ reason }) => notice(reason.message, true));
addEventListener("beforeunload", (event) => { if (unsent) event.preventDefault(); });
addEventListener("hashchange", route);
route();
