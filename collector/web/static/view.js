// What the user is looking at. It lives in the URL, so that a view can be shared, and Back works.

import { h } from "./dom.js";

export const TABS = { log: "Log", tensors: "Tensors", where: "Where", timing: "Timing" };
const DEFAULTS = { run: "", tab: "log", core: "", kind: "", search: "", desc: "", tensor: "", colour: "", soc: "", stamps: "" };

export const view = {};
let shownRun = "";
let onChange = () => {};

export function watchView(listener) {
  onChange = listener;
  addEventListener("popstate", read);
  document.addEventListener("click", (event) => {
    const target = event.target.closest("[data-go]");
    if (!target || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    go(JSON.parse(target.dataset.go));
  });
  read();
}

/** Until the user touches something, the page follows the newest run. After that, the URL names the run. */
export function noteShownRun(id) {
  shownRun = id;
}

export function go(changes, { replace = false } = {}) {
  history[replace ? "replaceState" : "pushState"](null, "", address(changes));
  read();
}

/** The URL of this view with `changes`, or of a route that takes the same keys. */
export function address(changes, path = "./") {
  const entries = Object.entries({ ...view, run: view.run || shownRun, ...changes });
  const query = new URLSearchParams(entries.filter(([key, value]) => value !== DEFAULTS[key]));
  return `${path}?${query}`.replace(/%2F|%3A|%2C|%40/g, decodeURIComponent).replace(/\?$/, "");
}

export const link = (selector, changes, attributes, ...children) =>
  h(selector, { href: address(changes), "data-go": JSON.stringify(changes), ...attributes }, children);

/** A row of buttons that set `key`. */
export const choices = (key, names, chosen = view[key]) =>
  Object.entries(names).map(([value, name]) =>
    h("button", { "data-go": JSON.stringify({ [key]: value }), "aria-pressed": String(value === chosen) }, name),
  );

function read() {
  const query = new URLSearchParams(location.search);
  for (const [key, fallback] of Object.entries(DEFAULTS)) view[key] = query.get(key) ?? fallback;
  if (!Object.hasOwn(TABS, view.tab)) view.tab = DEFAULTS.tab;
  for (const key of ["core", "kind", "search"]) view[key] = view[key].slice(0, 1000);
  for (const key of ["desc", "tensor"]) if (!/^(0|[1-9]\d{0,14})$/.test(view[key])) view[key] = "";
  if (view.stamps !== "built-in") view.stamps = "";
  onChange();
}
