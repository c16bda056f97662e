// The map of a device's cores, and in words what stands out on it. Every colour comes with a sign or a number.

import { $, h, roam, show } from "./dom.js";
import { ago, compact, coreFilter, counted, visible } from "./format.js";
import { choices, go, link, view } from "./view.js";

/** The gravest first. `of` gives what there is to say about a core, if the mark applies. */
export const MARKS = {
  assert: { sign: "✕", name: "assert", tab: "where", of: (core) => core.asserts && (core.notes.assert ?? "failed") },
  nan: { sign: "◆", name: "NaN / Inf", tab: "tensors", of: (core) => core.nonfinite && (core.notes.nan ?? "dumped") },
  loss: {
    sign: "▲",
    name: "loss",
    tab: "log",
    of: (core) => core.losses && counted(core.losses, "gap") + " in its output",
  },
  odd: {
    sign: "?",
    name: "odd one out",
    tab: "where",
    of: (core) => core.notes.odd && `last seen at “${core.notes.odd}”`,
  },
  slow: { sign: "◔", name: "slow", tab: "timing", of: (core) => core.notes.slow },
};
const MODES = {
  "": { name: "Overview" },
  activity: { name: "Activity", unit: "records", of: (core) => core.records },
  fill: { name: "Ring fill", unit: "% unread at the last look", most: 100, of: (core) => percent(core.fill) },
  loss: { name: "Loss", unit: "losses", of: (core) => core.losses },
  nan: { name: "NaN", unit: "tensors with NaN or Inf", of: (core) => core.nonfinite },
  assert: { name: "Assert", unit: "failed asserts", of: (core) => core.asserts },
};
const percent = (share) => (share === null || share === undefined ? null : Math.round(share * 100));
const isScalar = (core) => !core.is_block && (core.type === "aic" || core.type === "aiv");
// Until a core writes, the device calls it `aic` whatever it is.
const nameOf = (core) => (core.records || (core.name && !isScalar(core)) ? core.name : `core ${core.id}`);
const marksOf = (core) => (core.records ? Object.keys(MARKS).filter((mark) => MARKS[mark].of(core)) : []);

/** A2 and A3 have 75 cores and the 950 has 108. Either way, three rows put the cube cores in the last. */
export const slotsOf = (run) => (run.cores.some((core) => isScalar(core) && core.id >= 75) ? 108 : 75);

let focused = 0;

export function drawMap(run) {
  const key = Object.hasOwn(MODES, view.colour) ? view.colour : "";
  // Console text may name blocks only, or nobody, and then says nothing of the device's cores.
  const named = run.cores.some((core) => !core.is_block);
  const [mode, slots] = [MODES[key], named ? slotsOf(run) : 0];
  const cores = Array.from({ length: slots }, (_, id) => ({ id }));
  for (const core of run.cores) {
    if (isScalar(core) && core.id >= 0 && core.id < slots) cores[core.id] = core;
    else cores.push(core);
  }
  const most = mode.most ?? Math.max(0, ...run.cores.map((core) => mode.of?.(core) ?? 0));
  focused = Math.max(0, Math.min(focused, cores.length - 1));
  Object.assign($("map").dataset, { slots: slotsOf(run), mode: key });
  show(
    $("map"),
    cores.map((core, index) => cell(core, index, index >= slots, mode, most)),
  );
  show(
    $("modes"),
    choices("colour", Object.fromEntries(Object.entries(MODES).map(([key, it]) => [key, it.name])), key),
  );
  show($("legend"), cores.length ? legend(run, key, most) : "No record names its core or block.");
  show($("findings"), findings(run), run.unnamed.map(unnamedFinding));
}

function cell(core, index, extra, mode, most) {
  const [mark] = marksOf(core);
  const value = core.records ? mode.of?.(core) : null;
  const plain = !extra && core.type === "aic" && core.records > 0 && h("small", null, "aic");
  const second = mode.of
    ? h("small", null, value ? compact(value) : value === 0 ? "0" : "")
    : mark
      ? h("b", null, MARKS[mark].sign)
      : plain;
  const words = describe(core);
  return h(
    extra ? "button.core.extra" : "button.core",
    {
      tabindex: index === focused ? 0 : -1,
      title: words,
      "aria-label": words,
      "aria-disabled": !core.records && "true",
      "aria-pressed": String(Boolean(view.core && core.chosen)),
      "data-core": core.records > 0 && coreFilter(core.name),
      "data-state": core.active ? "active" : core.records ? "quiet" : "unused",
      "data-mark": !mode.of && mark,
      "data-flag": mode.of && mark,
      "data-dimmed": Boolean(view.core) && !core.chosen && "",
      style: `--level: ${value ? 0.15 + (0.85 * value) / most : 0}; --fill: ${mode.of ? 0 : (core.fill ?? 0)};`,
    },
    h("span", null, extra ? nameOf(core) : String(core.id), mode.of && mark && MARKS[mark].sign),
    second,
  );
}

function describe(core) {
  if (!core.records) return `${nameOf(core)}: no output`;
  const fill = core.fill === null ? "" : `, ring ${percent(core.fill)}% full`;
  const lines = marksOf(core).map((mark) => `${MARKS[mark].name}: ${visible(MARKS[mark].of(core))}`);
  return [`${nameOf(core)}: ${counted(core.records, "record")}, the last ${ago(core.last_us)}${fill}`, ...lines].join(
    "\n",
  );
}

function legend(run, key, most) {
  if (key === "fill" && run.cores.every((core) => core.fill === null)) return "This source does not report ring fill.";
  if (key)
    return most
      ? h("span", null, "0", h(`i.ramp.${key}`), `${compact(most)} ${MODES[key].unit}`)
      : `No ${MODES[key].unit}.`;
  const states = Object.entries({ active: "writing", quiet: "quiet", unused: "no output" });
  return [
    states.map(([state, name]) => h("span", null, h("i.core", { "data-state": state }), name)),
    Object.entries(MARKS).map(([mark, { sign, name }]) =>
      h("span", null, h("i.core", { "data-mark": mark }, sign), name),
    ),
  ];
}

function findings(run) {
  return Object.entries(MARKS).map(([mark, { sign, name, tab, of }]) => {
    const cores = run.cores.filter((core) => marksOf(core).includes(mark) && (mark !== "odd" || !core.asserts));
    if (!cores.length) return null;
    const [first] = cores.sort((one, other) => one.id - other.id);
    const core = cores.length > 20 ? "" : cores.map((core) => coreFilter(core.name)).join(",");
    return h(
      "li",
      null,
      link(
        "a",
        { tab, core, desc: "", tensor: "", kind: "", search: "" },
        null,
        h(`span.badge.${mark}`, null, `${sign} ${name}`),
        h("strong", null, nameOf(first), cores.length > 1 && ` and ${cores.length - 1} more`),
        h("span.text", null, visible(of(first))),
      ),
    );
  });
}

function unnamedFinding([mark, text]) {
  const { sign, name, tab } = MARKS[mark];
  const parts = [h(`span.badge.${mark}`, null, `${sign} ${name}`), h("span.text", null, visible(text))];
  return h("li", null, link("a", { tab, core: "", desc: "", tensor: "", kind: "", search: "" }, null, parts));
}

roam($("map"), "button", () => getComputedStyle($("map")).gridTemplateColumns.split(" ").length);
$("map").addEventListener("focusin", ({ target }) => {
  $("map").children[focused].tabIndex = -1;
  focused = [...$("map").children].indexOf(target);
  target.tabIndex = 0;
});
$("map").addEventListener("click", (event) => {
  const core = event.target.closest("button")?.dataset.core;
  if (!core) return;
  const chosen = view.core.split(",").filter(Boolean);
  const toggled = chosen.includes(core) ? chosen.filter((it) => it !== core) : [...chosen, core];
  go({ core: event.shiftKey ? toggled.join(",") : view.core === core ? "" : core, tensor: "" });
});
