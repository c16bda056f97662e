// Wires the parts together: the URL says what to ask for, and each frame updates the panels that it holds.

import { $, h, roam, show } from "./dom.js";
import { openFeed } from "./feed.js";
import { drawFleet, drawHeading } from "./fleet.js";
import { startLog, takeLines, togglePause } from "./log.js";
import { drawMap } from "./map.js";
import { drawStates } from "./states.js";
import { drawTensors } from "./tensors.js";
import { drawTiming } from "./timing.js";
import { TABS, choices, go, noteShownRun, view, watchView } from "./view.js";
import { drawWhere } from "./where.js";

const KINDS = { "": "All", printf: "printf", "assert,tensor": "Problems" };
const PANELS = { tensors: drawTensors, where: drawWhere, timing: drawTiming };
const known = { socket: "opening", fleet: null, run: null, error: null };

function draw() {
  const { fleet, run } = known;
  noteShownRun(run?.id ?? "");
  drawStates(known);
  if (fleet) drawFleet({ ...fleet, connected: fleet.connected && known.socket === "open" }, run);
  $("run").hidden = !run;
  if (!run) return;
  drawHeading(run);
  drawMap(run);
  if (known[view.tab]) PANELS[view.tab]?.(known[view.tab], run);
}

function drawControls() {
  const tab = ([tab, name]) => {
    const chosen = tab === view.tab;
    const state = { "aria-selected": String(chosen), "aria-controls": tab, tabindex: chosen ? 0 : -1 };
    $(tab).hidden = !chosen;
    return h("button", { role: "tab", "data-go": JSON.stringify({ tab }), ...state }, name);
  };
  show($("tabs"), Object.entries(TABS).map(tab));
  show($("kinds"), choices("kind", KINDS));
  for (const key of ["core", "search"]) if ($(key).value !== view[key]) $(key).value = view[key];
}

function setTheme(theme) {
  const dark = theme ? theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  document.documentElement.dataset.theme = dark ? "dark" : "light";
  $("theme").textContent = dark ? "Light theme" : "Dark theme";
  draw();
}

const ask = openFeed({
  onFrame({ serial, log, ...panels }) {
    Object.assign(known, panels);
    if (Object.keys(panels).length) draw();
    if (log) takeLines(log, known.run);
  },
  onState(state) {
    if (known.socket === state) return;
    known.socket = state;
    draw();
  },
});

startLog(ask);
watchView(() => {
  for (const tab of Object.keys(PANELS)) delete known[tab];
  drawControls();
  ask();
});
roam($("tabs"), "button");
for (const key of ["core", "search"]) {
  $(key).addEventListener("input", () => go({ [key]: $(key).value, tensor: "" }, { replace: view[key] !== "" }));
}

addEventListener("keydown", (event) => {
  if (event.target.matches("input") || event.ctrlKey || event.metaKey || event.altKey || !known.run) return;
  const tab = Object.keys(TABS)[event.key - 1];
  if (tab) go({ tab });
  else if (event.key === "p" && view.tab === "log") togglePause();
  else if (event.key === "Escape" && view.core) go({ core: "" });
  else if (event.key === "/") {
    event.preventDefault();
    if (view.tab !== "log") go({ tab: "log" });
    $("search").focus();
  }
});

$("theme").addEventListener("click", () => {
  localStorage.theme = document.documentElement.dataset.theme === "dark" ? "light" : "dark";
  setTheme(localStorage.theme);
});
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => setTheme(localStorage.theme));
addEventListener("resize", draw);
setInterval(draw, 1000); // ages move on while nothing arrives
setTheme(localStorage.theme);
