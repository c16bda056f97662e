// The answer of `ascdump timing`: each stage between two timestamps, and each core's mean in it.

import { box, prepare } from "./canvas.js";
import { $, h, show } from "./dom.js";
import { coreFilter, sentence, visible, whole } from "./format.js";
import { MARKS, slotsOf } from "./map.js";
import { address, choices, go, link, view } from "./view.js";

const CLOCKS = { a2: "A2, A3: 50 MHz", 950: "950: 1 GHz" };
const STAMPS = { "": "Own stamps", "built-in": "Built-in too" };
const CYCLES_PER_US = { a2: 50, 950: 1000 };
const meanOf = (core) => core.total_cycles / core.count;

let [stages, chosen] = [[], new Set()];

export function drawTiming(panel, run) {
  [stages, chosen] = [panel.stages, new Set(panel.chosen)];
  const warnings = panel.warnings.map((text) => h("p.warning", null, sentence(visible(text))));
  if (!stages.length) {
    const remedy = ["Kernels write them only if built with ", h("code", null, "ASCENDC_TIME_STAMP_ON"), "."];
    return show(
      $("timing"),
      warnings,
      h("div.empty", null, h("p", null, "No two timestamps on one core so far."), h("p", null, remedy)),
    );
  }
  const known = Object.hasOwn(CLOCKS, view.soc);
  const soc = known ? view.soc : slotsOf(run) === 108 ? "950" : "a2";
  const figures = view.core
    ? ["Count", "Mean cycles", "Max", "All cores, p50"]
    : ["Count", "Cycles, p50", "p99", "Max"];
  show(
    $("timing"),
    h(
      "div.bar",
      null,
      h("div.segments", { role: "group", "aria-label": "Clock" }, choices("soc", CLOCKS, soc)),
      h("span.faint", null, !known && "The data does not name the chip, so this clock is a guess."),
      (view.stamps || panel.passed_over.length > 0) &&
        h("div.segments", { role: "group", "aria-label": "Stamps" }, choices("stamps", STAMPS)),
      h(
        "a.button.end",
        { href: address({ soc }, "api/trace.json"), download: "", title: "Open it in Perfetto" },
        "Download Perfetto trace",
      ),
    ),
    warnings,
    h(
      "table",
      null,
      h(
        "thead",
        null,
        h(
          "tr",
          null,
          h("th", null, "Stage"),
          figures.map((name) => h("th.number", null, name)),
          h("th.wide", null, "Mean on each core"),
          h("th", null, "Slowest"),
        ),
      ),
      h(
        "tbody",
        null,
        stages.map((stage, index) => row(stage, index, CYCLES_PER_US[soc])),
      ),
    ),
  );
  $("timing")
    .querySelectorAll("canvas")
    .forEach((canvas, index) => drawBars(canvas, stages[index]));
}

function row({ title, count, cycles, exact, cores, slowest, outliers }, index, perUs) {
  const own = cores.filter((it) => chosen.has(it.core));
  const sum = (key) => own.reduce((total, it) => total + Number(it[key]), 0);
  const [mean, max] = own.length ? [sum("total_cycles") / sum("count"), Math.max(...own.map((it) => it.max_cycles))] : [];
  const time = (value, rounded) =>
    h(
      "td.number",
      null,
      value === undefined
        ? "–"
        : [`${rounded ? "~" : ""}${whole(value)}`, h("small", null, `${(value / perUs).toFixed(2)} µs`)],
    );
  const times = view.core
    ? [time(mean), time(max), time(cycles.p50, !exact)]
    : [time(cycles.p50, !exact), time(cycles.p99, !exact), time(cycles.max)];
  const ratio = slowest.ratio && `${slowest.ratio.toFixed(1)}×`;
  const slow = outliers.length > 0 && `${MARKS.slow.sign} ${outliers.length > 1 ? `${outliers.length} slow` : ratio}`;
  return h(
    "tr",
    null,
    h("th", { scope: "row" }, visible(title).replace(" -> ", " → ")),
    h("td.number", null, whole(view.core ? sum("count") : count)),
    times,
    h("td", null, h("canvas", { "data-stage": index, "aria-hidden": "true" })),
    h(
      "td.slowest",
      null,
      link("a", { core: coreFilter(slowest.core) }, null, slowest.core),
      " ",
      slow ? h("span.badge.slow", null, slow) : h("span.faint", null, ratio),
    ),
  );
}

function drawBars(canvas, { cores, outliers }) {
  const { pen, width, height } = prepare(canvas);
  const [most, step] = [Math.max(1, ...cores.map(meanOf)), Math.min(14, width / cores.length)];
  const slow = new Set(outliers.map((it) => it.core));
  cores.forEach((it, index) => {
    const size = Math.max(1, (meanOf(it) / most) * height);
    const shade = slow.has(it.core) ? "slow" : view.core && chosen.has(it.core) ? "accent" : "band";
    box(pen, shade, index * step, height - size, step > 3 ? step - 1 : step, size);
  });
}

function coreAt({ target, offsetX }) {
  const cores = stages[target.dataset.stage]?.cores;
  return cores?.[Math.floor(offsetX / Math.min(14, target.clientWidth / cores.length))];
}

$("timing").addEventListener("pointermove", (event) => {
  const core = coreAt(event);
  $("timing").title = core ? `${core.core}: ${whole(meanOf(core))} cycles` : "";
});
$("timing").addEventListener("click", (event) => {
  const core = coreAt(event);
  if (core) go({ core: coreFilter(core.core) });
});
