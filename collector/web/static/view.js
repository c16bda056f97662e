// What the user is looking at. It lives in the URL, so that a view can be shared, and Back works.

import { h } from "./dom.js";

export const TABS = {
  log: "Log",
  tensors: "Tensors",
  where: "Where",
  timing: "Timing",
  timeline: "Timeline",
  compare: "Compare",
};

// What a key makes meaningless when it changes. Nothing that was chosen within one thing is carried over to another.
const WITHIN_RUN = ["record", "tensor", "line", "tile", "zoom"];
const TERMS = ["against", "scope", "only", "rtol", "atol"];
const ENDS = {
  job: ["run", "core", "launch", "desc", ...WITHIN_RUN, ...TERMS],
  run: ["job", ...WITHIN_RUN],
  tab: ["zoom"],
  core: WITHIN_RUN,
  launch: WITHIN_RUN,
  kind: ["line"],
  search: ["line"],
  line: [],
  desc: ["record", "tensor", "tile", "zoom"],
  record: ["tensor", "zoom"],
  tensor: [], // the first release's name for a record
  ...Object.fromEntries(TERMS.map((key) => [key, ["tile", "zoom"]])),
  tile: ["zoom"],
  zoom: [],
  colour: [],
  soc: [],
  stamps: [],
};
const COUNT = /^(0|[1-9]\d{0,14})$/;
const FORMS = {
  launch: COUNT,
  desc: COUNT,
  only: COUNT,
  tensor: COUNT,
  zoom: /^\d{1,9},\d{1,9}(,[1-9]\d{0,8}){2}$/,
  stamps: /^built-in$/,
};
const WRITE_EVERY_MS = 350; // browsers limit how often the address may change

export const view = {};
let shownRun = "";
let onChange = () => {};
let [unwritten, cooling] = [null, false];

export function watchView(listener) {
  onChange = listener;
  addEventListener("popstate", () => {
    unwritten = null;
    read(location.search);
  });
  document.addEventListener("click", (event) => {
    const target = event.target.closest("[data-go]");
    if (!target || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    go(JSON.parse(target.dataset.go));
  });
  read(location.search);
}

/** Until the user touches something, the page follows the newest job. After that, the URL names the run. */
export function noteShownRun(id) {
  shownRun = id;
}

export function pin() {
  if (!view.run && shownRun) go({}, { replace: true });
}

export function go(changes, { replace = false } = {}) {
  const url = address(changes);
  if (replace) {
    unwritten = url;
    if (!cooling) write();
  } else {
    if (unwritten) history.replaceState(null, "", unwritten);
    unwritten = null;
    history.pushState(null, "", url);
  }
  read(url.slice(2));
}

function write() {
  cooling = Boolean(unwritten);
  if (!unwritten) return;
  history.replaceState(null, "", unwritten);
  unwritten = null;
  setTimeout(write, WRITE_EVERY_MS);
}

/** The URL of this view with `changes`. */
export function address(changes) {
  const now = { ...view, ...(!view.run && shownRun && { run: shownRun, job: "" }) };
  const ended = Object.keys(changes).flatMap((key) => (key === "job" || changes[key] !== now[key] ? ENDS[key] : []));
  const next = { ...now, ...Object.fromEntries(ended.map((key) => [key, ""])), ...changes };
  return withQuery("./", { ...next, tab: next.tab === "log" ? "" : next.tab });
}

export function withQuery(path, values) {
  const query = new URLSearchParams(Object.entries(values).filter(([, value]) => (value ?? "") !== ""));
  return `${path}?${query}`.replace(/%2F|%3A|%2C|%40/g, decodeURIComponent).replace(/\?$/, "");
}

export const link = (selector, changes, attributes, ...children) =>
  h(selector, { href: address(changes), "data-go": JSON.stringify(changes), ...attributes }, children);

/** A row of buttons that set `key`. */
export const choices = (key, names, chosen = view[key]) =>
  Object.entries(names).map(([value, name]) =>
    h("button", { "data-go": JSON.stringify({ [key]: value }), "aria-pressed": String(value === chosen) }, name),
  );

function read(search) {
  const query = new URLSearchParams(search);
  for (const key of Object.keys(ENDS)) {
    const value = (query.get(key) ?? "").slice(0, 1000);
    view[key] = FORMS[key]?.test(value) === false ? "" : value;
  }
  if (!Object.hasOwn(TABS, view.tab)) view.tab = "log";
  onChange();
}
