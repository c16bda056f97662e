// Wires the parts together: the URL says what to ask for, and each frame updates the panels that it holds.

import { drawCompare } from "./compare.js";
import { $, h, roam, show } from "./dom.js";
import { openFeed } from "./feed.js";
import { drawFields, startFields } from "./fields.js";
import { drawFindings } from "./findings.js";
import { drawHeading, drawJobs, startJobs } from "./jobs.js";
import { startLog, takeLines, togglePause } from "./log.js";
import { drawMaps } from "./map.js";
import { noteRefused } from "./request.js";
import { drawStates } from "./states.js";
import { drawTensors } from "./tensors.js";
import { drawTimeline } from "./timeline.js";
import { drawTiming } from "./timing.js";
import { TABS, choices, go, noteShownRun, pin, view, watchView } from "./view.js";
import { drawWhere } from "./where.js";

const KINDS = { "": "All", printf: "printf", "assert,tensor": "Problems" };
const PANELS = {
  tensors: drawTensors,
  where: drawWhere,
  timing: drawTiming,
  timeline: drawTimeline,
  compare: drawCompare,
};
const FED = ["run", "job", "tab", "core", "launch", "kind", "search", "line", "desc", "record", "stamps"];

const known = { socket: "opening", fleet: null, run: null, opening: null, refused: {} };
let asked = "";
// What the panels in `known` are about. Until it is what the URL asks for, they are not shown.
let answered = "";
const subject = () =>
  JSON.stringify([view.run || (view.job ? [view.job] : known.run?.id), view.tab, view.core, view.launch]);

function draw() {
  const live = known.socket === "open" && Boolean(known.fleet?.connected);
  const { fleet, run } = known;
  drawStates(known);
  if (fleet) drawJobs(fleet, run, live);
  $("run").hidden = !run;
  if (!run) return;
  const isHeard = live && !fleet.collectors.some((it) => it.silent && run.hosts.includes(it.host));
  // The rate is a while behind, so a job may be writing before it has one.
  run.writing = isHeard && (run.rate > 0 || run.cores.some((it) => it.active));
  drawHeading(run, fleet, isHeard);
  drawFindings(run);
  drawMaps(run, live);
  drawFields(run, known.refused);
  const waiting = answered !== subject() || (view.tab !== "log" && !known[view.tab]);
  $(view.tab).setAttribute("aria-busy", waiting);
  if (!waiting) PANELS[view.tab]?.(known[view.tab], run, fleet);
}

function takeFrame({ log, ...panels }) {
  Object.assign(known, panels);
  noteShownRun(known.run?.id ?? "");
  noteRefused(known.refused);
  answered = subject();
  if (Object.keys(panels).length) draw();
  if (log) takeLines(log, known.run);
}

function takeView() {
  const tab = ([tab, name]) => {
    const chosen = tab === view.tab;
    const state = { "aria-selected": String(chosen), "aria-controls": tab, tabindex: chosen ? 0 : -1 };
    $(tab).hidden = !chosen;
    return h("button", { role: "tab", "data-go": JSON.stringify({ tab }), ...state }, name);
  };
  show($("tabs"), Object.entries(TABS).map(tab));
  show($("kinds"), choices("kind", KINDS));
  // Naming the run that is shown already changes nothing on the screen.
  if (view.run === known.run?.id) answered = JSON.stringify([view.run, ...JSON.parse(answered).slice(1)]);
  if (asked !== (asked = JSON.stringify(FED.map((key) => view[key])))) ask();
  draw();
}

function setTheme(theme) {
  const dark = theme ? theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  document.documentElement.dataset.theme = dark ? "dark" : "light";
  $("theme").textContent = dark ? "Light theme" : "Dark theme";
  draw();
}

function foldMaps(folded = !$("maps").hidden) {
  $("maps").hidden = folded;
  $("fold").textContent = folded ? "Show maps" : "Hide maps";
  sessionStorage.folded = folded;
  draw();
}

function takeKey(event) {
  if (event.target.matches("input, select")) return;
  if (event.ctrlKey || event.metaKey || event.altKey || event.defaultPrevented || !known.run) return;
  const tab = Object.keys(TABS)[event.key - 1];
  if (tab) go({ tab });
  else if (event.key === "p" && view.tab === "log") togglePause();
  else if (view.tab === "log" ? ["Home", "End"].includes(event.key) : /^[nN+=0-]$/.test(event.key)) passOn(event);
  else if (event.key === "m") foldMaps();
  else if (event.key === "Escape" && view.core) go({ core: "" });
  else if (event.key === "/") {
    event.preventDefault();
    if (view.tab !== "log") go({ tab: "log" });
    $("log").setAttribute("aria-busy", false);
    $("search").focus();
  }
}

/** A view's own keys work before anything in it has the focus. */
function passOn(event) {
  const target = [...$(view.tab).querySelectorAll("#scroller, figure canvas, #lanes")].find((it) => it.offsetParent);
  if (!target || target === event.target) return;
  event.preventDefault();
  target.focus();
  target.dispatchEvent(new KeyboardEvent("keydown", { key: event.key, bubbles: true, cancelable: true }));
}

const ask = openFeed({
  onFrame: takeFrame,
  onState(state) {
    if (known.socket === state) return;
    known.socket = state;
    draw();
  },
});

startLog(ask);
startJobs(ask);
startFields();
watchView(takeView);
roam($("tabs"), "button");
for (const touch of ["pointerdown", "focusin"]) $("run").addEventListener(touch, pin);
addEventListener("keydown", takeKey);
$("fold").addEventListener("click", () => foldMaps());
$("theme").addEventListener("click", () => {
  localStorage.theme = document.documentElement.dataset.theme === "dark" ? "light" : "dark";
  setTheme(localStorage.theme);
});
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => setTheme(localStorage.theme));
addEventListener("resize", draw);
setInterval(draw, 1000); // ages move on while nothing arrives
foldMaps(sessionStorage.folded === "true");
setTheme(localStorage.theme);
