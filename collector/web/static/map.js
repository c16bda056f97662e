// The map of a job's ranks, and that of one device's cores. Every colour comes with a sign or a number.

import { $, h, roam, show } from "./dom.js";
import { ago, compact, counted, visible, whole } from "./format.js";
import { MARKS } from "./marks.js";
import { coreFilter } from "./places.js";
import { choices, go, view } from "./view.js";

/** What there is to say about a core or a rank, if the mark applies. */
const WORDS = {
  assert: (it) => it.asserts && (it.notes?.assert ?? counted(it.asserts, "failure")),
  nan: (it) => it.nonfinite && (it.notes?.nan ?? counted(it.nonfinite, "tensor")),
  loss: (it) => it.losses && `${counted(it.losses, "gap")} in its output`,
  odd: (it) => (it.notes?.odd === undefined ? it.odd && "not where the other ranks are" : `last seen at “${it.notes.odd}”`),
  slow: (it) => it.notes?.slow ?? (it.slow && "see Timing"),
};
const MODES = {
  "": { name: "Overview" },
  activity: { name: "Activity", unit: "records", of: (it) => it.records },
  fill: { name: "Ring fill", unit: "% unread at the last look", most: 100, of: (it) => percent(it.fill) },
  loss: { name: "Loss", unit: "losses", of: (it) => it.losses },
  nan: { name: "NaN", unit: "tensors with NaN or Inf", of: (it) => it.nonfinite },
  assert: { name: "Assert", unit: "failed asserts", of: (it) => it.asserts },
};
const percent = (share) => ((share ?? null) === null ? null : Math.round(share * 100));
const isScalar = (core) => !core.is_block && (core.type === "aic" || core.type === "aiv");
// Until a core writes, the device calls it `aic` whatever it is.
const nameOf = (core) => (core.records || (core.name && !isScalar(core)) ? core.name : `core ${core.id}`);
const marksOf = (it) => (it.records ? Object.keys(MARKS).filter((mark) => WORDS[mark](it)) : []);

/** A2 and A3 have 75 cores and the 950 has 108. Either way, three rows put the cube cores in the last. */
export const slotsOf = (run) => (run.cores.some((core) => isScalar(core) && core.id >= 75) ? 108 : 75);

let focused = 0;
let revealed = null;

export function drawMaps(run, live) {
  const key = Object.hasOwn(MODES, view.colour) ? view.colour : "";
  // Console text may name blocks only, or nobody, and then says nothing of the device's cores.
  const named = run.cores.some((core) => !core.is_block);
  const [mode, slots] = [MODES[key], named ? slotsOf(run) : 0];
  const cores = Array.from({ length: slots }, (_, id) => ({ id }));
  for (const core of run.cores) {
    if (isScalar(core) && core.id >= 0 && core.id < slots) cores[core.id] = core;
    else cores.push(core);
  }
  const mostOf = (all) => mode.most ?? Math.max(0, ...all.map((it) => mode.of?.(it) ?? 0));
  const [ofCores, ofRanks] = [run.cores, run.ranks].map((all) => ({ mode, most: mostOf(all), live }));
  focused = Math.max(0, Math.min(focused, cores.length - 1));
  $("maps").dataset.mode = key;
  $("map").dataset.slots = slotsOf(run);
  $("rank-row").hidden = !run.ranks.length;
  show($("rank-title"), new Set(run.ranks.map((it) => it.rank)).size > 1 ? "Ranks" : "Devices");
  show(
    $("ranks"),
    run.ranks.map((rank) => rankCell(rank, run, ofRanks)),
  );
  const shown = $("ranks").querySelector("[aria-pressed=true]");
  if (shown?.offsetParent && revealed !== (revealed = run.id)) reveal(shown, $("ranks"));
  show(
    $("map"),
    cores.map((core, index) => coreCell(core, run, index, index >= slots, ofCores)),
  );
  show(
    $("modes"),
    choices("colour", Object.fromEntries(Object.entries(MODES).map(([key, it]) => [key, it.name])), key),
  );
  show($("legend"), cores.length ? legend(run, key, ofCores.most) : "No record names its core or block.");
  const chosen = view.core ? run.cores.filter((core) => core.chosen) : [];
  show($("ring"), chosen.length === 1 && chosen[0].ring && `${chosen[0].name}: ${ringWords(chosen[0].ring)}`);
}

/** Scrolls the map, and nothing around it. */
function reveal(cell, map) {
  const [inner, outer] = [cell, map].map((it) => it.getBoundingClientRect());
  if (inner.top < outer.top || inner.bottom > outer.bottom) map.scrollTop += inner.top - outer.top - outer.height / 2;
}

function cell(it, label, aside, { mode, most, live }, { selector = "button.core", words, ...attributes }) {
  const [mark] = marksOf(it);
  const value = it.records ? mode.of?.(it) : null;
  const figure = mode.of && h("small", null, value ? compact(value) : value === 0 ? "0" : "");
  const title = [...words, ...marksOf(it).map((mark) => `${MARKS[mark].name}: ${visible(WORDS[mark](it))}`)].join("\n");
  return h(
    selector,
    {
      title,
      "aria-label": title,
      "data-state": live && it.active ? "active" : it.records ? "quiet" : "unused",
      "data-mark": !mode.of && mark,
      "data-flag": mode.of && mark,
      style: `--level: ${value ? 0.15 + (0.85 * value) / most : 0}; --fill: ${mode.of ? 0 : (it.fill ?? 0)};`,
      ...attributes,
    },
    h("span", null, label, mode.of && mark && MARKS[mark].sign),
    figure || (mark ? h("b", null, MARKS[mark].sign) : aside && h("small", null, aside)),
  );
}

/** Trouble spreads, so where it came first stands out from where it came after. */
function isLater(it, run, isHere) {
  const kinds = { assert: ["assert"], nan: ["nan", "inf"] }[marksOf(it)[0]] ?? [];
  const firsts = run.findings.filter((first) => ["assert", "nan", "inf"].includes(first.kind));
  return firsts.some((first) => kinds.includes(first.kind)) && !firsts.some(isHere) && "";
}

function rankCell(rank, run, style) {
  const shared = run.ranks.filter((it) => it.rank === rank.rank).length > 1;
  const name = ["rank", "device"].filter((key) => (rank[key] ?? null) !== null).map((key) => `${key} ${rank[key]}`);
  const host = rank.host ? ` on ${visible(rank.host)}` : "";
  const label = [rank.rank, shared ? rank.device : null].filter((it) => it !== null).join(":");
  return cell(rank, label, null, style, {
    words: [
      `${name.join(", ")}${host}: ${rank.records ? counted(rank.records, "record") : "no output"}`,
      ...(rank.first ? ["It has the first finding."] : []),
    ],
    tabindex: rank.id === run.id ? 0 : -1,
    "aria-disabled": !rank.id && "true",
    "aria-pressed": String(rank.id === run.id),
    "data-go": Boolean(rank.id) && JSON.stringify({ run: rank.id }),
    "data-later": isLater(rank, run, (first) => first.run === rank.id),
  });
}

function coreCell(core, run, index, extra, style) {
  const last = core.last_us ? `, the last ${ago(core.last_us)}` : "";
  const words = [
    `${nameOf(core)}: ${core.records ? counted(core.records, "record") + last : "no output"}`,
    core.doubtful > 0 && `${whole(core.doubtful)} doubtful`,
    core.ring && ringWords(core.ring),
  ];
  return cell(
    core,
    extra ? nameOf(core) : String(core.id),
    !extra && core.type === "aic" && core.records > 0 && "aic",
    style,
    {
      selector: extra ? "button.core.extra" : "button.core",
      words: words.filter(Boolean),
      tabindex: index === focused ? 0 : -1,
      "aria-disabled": !core.records && "true",
      "aria-pressed": String(Boolean(view.core && core.chosen)),
      "data-core": core.records > 0 && coreFilter(core.name),
      "data-later": isLater(core, run, (first) => first.run === run.id && first.core === core.name),
      "data-dimmed": Boolean(view.core) && !core.chosen && "",
    },
  );
}

/** A stream file has no packIdx, and its offsets are those of the file. */
function ringWords({ read_offset: read, write_offset: written, pack_idx: packIdx, ring_length: length, fill, laps }) {
  if (packIdx === undefined)
    return `${whole(read)} of ${counted(written, "byte")} of its file read, ${counted(laps, "lap")}`;
  const full = fill === undefined ? "" : ` was ${percent(fill)}% full`;
  const size = length === undefined ? "" : ` of ${counted(length, "byte")}`;
  return `its ring${size}${full}; read offset ${whole(read)}, write offset ${whole(written)}, packIdx ${whole(packIdx)}, ${counted(laps, "lap")}`;
}

function legend(run, key, most) {
  if (key === "fill" && run.cores.every((core) => core.fill === null)) return "This source does not report ring fill.";
  if (key && !most) return `No ${MODES[key].unit}.`;
  if (key) return h("span", null, "0", h(`i.ramp.${key}`), `${compact(most)} ${MODES[key].unit}`);
  const states = Object.entries({ active: "writing", quiet: "quiet", unused: "no output" });
  return [
    states.map(([state, name]) => h("span", null, h("i.core", { "data-state": state }), name)),
    Object.entries(MARKS).map(([mark, { sign, name }]) =>
      h("span", null, h("i.core", { "data-mark": mark }, sign), name),
    ),
  ];
}

for (const map of [$("map"), $("ranks")]) {
  roam(map, "button", () => getComputedStyle(map).gridTemplateColumns.split(" ").length);
}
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
  go({ core: event.shiftKey ? toggled.join(",") : view.core === core ? "" : core });
});
