// The answer of `ascdump timing`: each stage between two timestamps, and each rank's and core's mean in it.

import { drawAgainst, isGolden } from "./against.js";
import { baseline } from "./baseline.js";
import { box, prepare } from "./canvas.js";
import { NO_STAMPS, clockBar, cyclesPerUs } from "./clock.js";
import { $, h, show } from "./dom.js";
import { sentence, visible, whole } from "./format.js";
import { badge } from "./marks.js";
import { placeOf, plainName } from "./places.js";
import { Loader, about } from "./request.js";
import { go, link, view } from "./view.js";

const BAR = 14;

const changes = new Loader("api/baseline", () => view.tab === "timing" && drawTiming(panel, run, fleet));
let panel, run, fleet;
// For each small chart: its bars, as their names, means and colours.
let charts = [];

export function drawTiming(...known) {
  [panel, run, fleet] = known;
  const warnings = panel.warnings.map((text) => h("p.warning", null, sentence(visible(text))));
  const stages = [...panel.of_job, ...panel.stages];
  $("timing-bar").hidden = !stages.length;
  if (!stages.length) return show($("stages"), warnings, NO_STAMPS());
  drawAgainst($("baseline"), run, fleet, { label: "Baseline" });
  show($("timing-clock"), clockBar(run, panel.passed_over.length > 0));
  const terms = { ...about(run, "core", "launch", "stamps", "against", "scope"), of: run.reading };
  const compares = view.against && !isGolden();
  // A job that is running is compared again every few seconds, and not with each frame.
  const version = run.writing ? Math.floor(Date.now() / 5000) : run.all_records;
  const whose = panel.of_job.length > 0 ? ` of rank ${run.rank}` : "";
  charts = [];
  show(
    $("stages"),
    compares ? h("section.baseline", null, baseline(changes.about(terms, { version }), cyclesPerUs(run))) : null,
    warnings,
    panel.of_job.length > 0 && table("Stage, over all ranks", "Mean on each rank", panel.of_job.map(rowOfJob), false),
    table(`Stage${whose}`, "Mean on each core", panel.stages.map(rowOfRun), Boolean(view.core)),
  );
  $("stages").querySelectorAll("canvas").forEach(drawBars);
}

function table(first, chart, rows, narrowed) {
  const figures = narrowed ? ["Count", "Mean cycles", "Max", "All cores, p50"] : ["Count", "Cycles, p50", "p99", "Max"];
  const head = [
    h("th", null, first),
    figures.map((name) => h("th.number", null, name)),
    h("th.wide", null, chart),
    h("th", null, "Slowest"),
  ];
  return h("table", null, h("thead", null, h("tr", null, head)), h("tbody", null, rows));
}

function time(value, rounded) {
  if (value === undefined) return h("td.number", null, "–");
  return h(
    "td.number",
    null,
    `${rounded ? "~" : ""}${whole(value)}`,
    h("small", null, `${(value / cyclesPerUs(run)).toFixed(2)} µs`),
  );
}

const percentiles = ({ count, cycles, exact }) => [
  h("td.number", null, whole(count)),
  time(cycles.p50, !exact),
  time(cycles.p99, !exact),
  time(cycles.max),
];

function rowOfJob(stage) {
  const slow = stage.ranks.filter((it) => stage.slow_ranks.includes(it.core));
  const bars = stage.ranks
    .toSorted((one, other) => one.core.localeCompare(other.core, "en", { numeric: true }))
    .map((it) => [
      it.core,
      it.mean_cycles,
      slow.includes(it) ? "slow" : it.core === `rank ${run.rank}` ? "accent" : "band",
    ]);
  const outliers = slow.length ? slow : stage.outliers;
  return row(stage, percentiles(stage), bars, outliers[0] ?? stage.ranks[0], outliers);
}

function rowOfRun(stage) {
  const [chosen, slow] = [new Set(panel.chosen), new Set(stage.outliers.map((it) => it.core))];
  const own = stage.cores.filter((it) => chosen.has(it.core));
  const sum = (key) => own.reduce((total, it) => total + Number(it[key]), 0);
  const [mean, max] = own.length
    ? [sum("total_cycles") / sum("count"), Math.max(...own.map((it) => it.max_cycles))]
    : [];
  const narrowed = [
    h("td.number", null, whole(sum("count"))),
    time(mean),
    time(max),
    time(stage.cycles.p50, !stage.exact),
  ];
  const shade = (core) => (slow.has(core) ? "slow" : view.core && chosen.has(core) ? "accent" : "band");
  const bars = stage.cores.map((it) => [it.core, it.total_cycles / it.count, shade(it.core)]);
  return row(stage, view.core ? narrowed : percentiles(stage), bars, stage.slowest, stage.outliers);
}

function row({ title }, figures, bars, slowest, outliers) {
  const ratio = slowest.ratio && `${slowest.ratio.toFixed(1)}×`;
  const remark = outliers.length
    ? badge("slow", outliers.length > 1 ? `${outliers.length} slow` : ratio)
    : h("span.faint", null, ratio);
  return h(
    "tr",
    null,
    h("th", { scope: "row" }, visible(title).replace(" -> ", " → ")),
    figures,
    h("td", null, h("canvas", { "data-chart": charts.push(bars) - 1, "aria-hidden": "true" })),
    h("td.slowest", null, link("a", placeOf(slowest.core, run), null, plainName(slowest.core, run)), " ", remark),
  );
}

function drawBars(canvas) {
  const [bars, { pen, width, height }] = [charts[canvas.dataset.chart], prepare(canvas)];
  const [most, step] = [Math.max(1, ...bars.map(([, mean]) => mean)), Math.min(BAR, width / bars.length)];
  bars.forEach(([, mean, shade], index) => {
    const size = Math.max(1, (mean / most) * height);
    box(pen, shade, index * step, height - size, step > 3 ? step - 1 : step, size);
  });
}

function barAt({ target, offsetX }) {
  const bars = charts[target.dataset.chart];
  return bars?.[Math.floor(offsetX / Math.min(BAR, target.clientWidth / bars.length))];
}

$("stages").addEventListener("pointermove", (event) => {
  const bar = barAt(event);
  $("stages").title = bar ? `${bar[0]}: ${whole(bar[1])} cycles` : "";
});
$("stages").addEventListener("click", (event) => {
  const bar = barAt(event);
  if (bar) go(placeOf(bar[0], run));
});
