// Each core's stages against the device's clock. It opens on the latest stretch of work, which is mostly one launch.

import { box, label, onDrag, prepare } from "./canvas.js";
import { NO_STAMPS, clockBar, cyclesPerUs } from "./clock.js";
import { $, h, show } from "./dom.js";
import { short, visible, whole } from "./format.js";
import { coreFilter } from "./places.js";
import { go, view } from "./view.js";

// Okabe and Ito's, which most eyes can tell apart.
const COLOURS = ["#56b4e9", "#e69f00", "#009e73", "#cc79a7", "#0072b2", "#d55e00", "#f0e442", "#999999"];
const [TOP, RIGHT, TALLEST, LOWEST] = [20, 10, 24, 2];

const canvas = $("lanes");
let panel, run, layout, subject;
// The first cycle on screen and the last. While the user has chosen none, it follows the latest work.
let span = null;
let pointed = null;

const colourOf = (stage) => COLOURS[stage % COLOURS.length];
const barsOf = (lane) =>
  Array.from({ length: lane.bars.length / 3 }, (_, at) => lane.bars.slice(3 * at, 3 * at + 3).map(Number));
const shown = () => span ?? padded(panel.bursts.at(-1));
const padded = ([start, end]) => [start - (end - start) / 100 - 0.5, end + (end - start) / 100 + 0.5];

export function drawTimeline(latest, ofRun) {
  const isNew = subject !== (subject = JSON.stringify([ofRun.id, view.launch]));
  // Cycles count from the panel's zero, which moves on as old stages go.
  span =
    isNew || !span || !panel.lanes.length
      ? null
      : span.map((at) => at + Number(BigInt(panel.zero) - BigInt(latest.zero)));
  [panel, run] = [latest, ofRun];
  $("timeline-view").hidden = !panel.lanes.length;
  show($("no-timeline"), !panel.lanes.length && NO_STAMPS());
  if (!panel.lanes.length) return;
  panel.rows ??= panel.lanes.map(barsOf);
  panel.bursts ??= burstsOf(panel.rows.flat());
  const latestOnly =
    panel.latest && `The latest ${whole(panel.latest)} stages of each core; choose a launch or fewer cores for others.`;
  show($("timeline-clock"), clockBar(run, panel.has_built_in));
  show(
    $("stage-key"),
    panel.stages
      .slice(0, 24)
      .map((name, at) =>
        h("span", null, h("i.tile", { style: `background: ${colourOf(at)};` }), visible(name).replace(" -> ", " → ")),
      ),
    h("span", null, latestOnly, panel.unlisted > 0 && ` ${whole(panel.unlisted)} more cores are left out.`),
  );
  paint();
}

/** The stretches in which some core is at work, cut where all are idle for longer than the stretch has lasted. */
function burstsOf(bars) {
  const bursts = [];
  for (const [, start, cycles] of bars.sort((one, other) => one[1] - other[1])) {
    const last = bursts.at(-1);
    if (last && start - last[1] <= Math.max(last[1] - last[0], cycles)) last[1] = Math.max(last[1], start + cycles);
    else bursts.push([start, start + cycles]);
  }
  return bursts;
}

function paint() {
  canvas.style.minHeight = `${TOP + panel.rows.length * LOWEST}px`;
  const [{ pen, width, height }, [from, to]] = [prepare(canvas), shown()];
  const left = Math.max(...panel.lanes.map((it) => pen.measureText(it.core).width)) + 22;
  const [tall, perCycle] = [
    Math.min(TALLEST, (height - TOP) / panel.rows.length),
    (width - left - RIGHT) / (to - from),
  ];
  const x = (cycle) => Math.max(left, Math.min(width - RIGHT, left + (cycle - from) * perCycle));
  layout = { left, tall, perCycle };

  const origin = (panel.bursts.findLast(([start]) => start <= from + (to - from) / 50) ?? panel.bursts[0])[0];
  const [perUs, rough] = [cyclesPerUs(run), 90 / perCycle / cyclesPerUs(run)];
  const tick = [1, 2, 5, 10].map((it) => it * 10 ** Math.floor(Math.log10(rough))).find((it) => it >= rough);
  for (let at = Math.ceil((from - origin) / perUs / tick); origin + at * tick * perUs < to; at++) {
    const across = x(origin + at * tick * perUs);
    box(pen, "rule", Math.round(across), TOP - 4, 1, panel.rows.length * tall + 4);
    label(pen, `${short(at * tick + 0, 9)} µs`, across, 7, across > width - 40 ? "right" : "center");
  }
  panel.rows.forEach((bars, lane) => {
    const y = TOP + lane * tall;
    if (lane % Math.ceil(13 / tall) === 0)
      label(pen, panel.lanes[lane].core, left - 8, Math.min(y + tall / 2, height - 6), "right");
    for (const bar of bars.filter(([, start, cycles]) => start < to && start + cycles > from)) {
      const [stage, start, cycles] = bar;
      pen.globalAlpha = pointed && pointed.lane !== lane ? 0.55 : 1;
      pen.fillStyle = colourOf(stage);
      pen.fillRect(x(start), y, Math.max(1, x(start + cycles) - x(start)), tall > 5 ? tall - 1.5 : tall);
    }
    pen.globalAlpha = 1;
  });
  show($("stage-value"), reading());
}

function reading() {
  if (!pointed || !panel.lanes[pointed.lane])
    return h("span.hint", null, "Point at a stage. Drag to pan, and click a core to choose it.");
  const bar = panel.rows[pointed.lane].find(
    ([, start, cycles]) => start <= pointed.cycle + 1 / layout.perCycle && pointed.cycle <= start + cycles,
  );
  const words = bar && [
    `: ${visible(panel.stages[bar[0]]).replace(" -> ", " → ")}, `,
    h("strong", null, `${whole(bar[2])} cycles`),
    `, ${(bar[2] / cyclesPerUs(run)).toFixed(2)} µs`,
  ];
  return [panel.lanes[pointed.lane].core, words];
}

function setSpan(next) {
  span = next;
  paint();
}

function zoom(factor, fixed = (shown()[0] + shown()[1]) / 2) {
  const next = shown().map((at) => fixed + (at - fixed) * factor);
  if (next[1] - next[0] >= 4 && next[1] - next[0] < 2 ** 66) setSpan(next);
}

function act(name) {
  const [from, to] = shown();
  const at = Math.max(
    0,
    panel.bursts.findLastIndex(([start]) => start <= (from + to) / 2),
  );
  const burst = (by) => setSpan(padded(panel.bursts[Math.max(0, Math.min(panel.bursts.length - 1, at + by))]));
  const pan = (by) => setSpan([from, to].map((it) => it + (by * (to - from)) / 8));
  const actions = {
    "+": () => zoom(0.5),
    "=": () => zoom(0.5),
    "-": () => zoom(2),
    0: () => setSpan(padded([0, panel.bursts.at(-1)[1]])),
    n: () => burst(1),
    N: () => burst(-1),
    ArrowLeft: () => pan(-1),
    ArrowRight: () => pan(1),
  };
  actions[name]?.();
  return name in actions;
}

const cycleAt = (event) => shown()[0] + (event.offsetX - layout.left) / layout.perCycle;
const laneAt = (event) => Math.floor((event.offsetY - TOP) / layout.tall);

onDrag(canvas.parentElement, {
  hover(event) {
    pointed = panel.lanes[laneAt(event)] ? { lane: laneAt(event), cycle: cycleAt(event) } : null;
    paint();
  },
  click(event) {
    const core = coreFilter(panel.lanes[laneAt(event)]?.core ?? "");
    if (core && event.offsetX < layout.left) go({ core: view.core === core ? "" : core });
  },
  start() {
    const [before, { perCycle }] = [shown(), layout];
    return (across) => setSpan(before.map((at) => at - across / perCycle));
  },
  zoom: (factor, event) => zoom(factor, cycleAt(event)),
});
canvas.addEventListener("pointerleave", () => paint((pointed = null)));
canvas.addEventListener(
  "keydown",
  (event) => !(event.altKey || event.ctrlKey || event.metaKey) && act(event.key) && event.preventDefault(),
);
$("timeline-tools").addEventListener("click", ({ target }) => act(target.dataset.act));
