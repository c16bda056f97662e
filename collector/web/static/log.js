// The lines. Those on screen are always consecutive: when more arrive than can be drawn, the newest replace them all,
// and scrolling either way fetches what lies beyond.

import { $, h, show } from "./dom.js";
import { sentence, visible } from "./format.js";
import { line, readOn } from "./line.js";
import { about, get } from "./request.js";
import { go, pin, view } from "./view.js";

const [MOST_LIVE, MOST_PAUSED] = [600, 1600];
const SAMPLING_MS = 2000;
const NEAR_PX = 200;

const [scroller, lines] = [$("scroller"), $("lines")];
let askAgain, run;
let subject = ""; // which run and filters the lines are of
let reading = ""; // lines' numbers hold only within one
let paused = false; // or "button", or "reader" for one that ends at the bottom
let beyond = { more: false, later: false, forgotten: false };
let request = null;
let absent = null; // why the record that the address names is not here
let sampledAt = -Infinity;
let scrolledTo = 0;

export function startLog(ask) {
  askAgain = ask;
  $("pause").addEventListener("click", togglePause);
  $("first-line").addEventListener("click", toStart);
  $("earlier").addEventListener("click", () => extend("more"));
  $("later").addEventListener("click", () => extend("later"));
  lines.addEventListener(
    "click",
    ({ target }) => target.matches("button") && pause("reader") && readOn(target, run, reading),
  );
  scroller.addEventListener("scroll", onScroll);
  scroller.addEventListener("keydown", (event) => {
    const action = { Home: toStart, End: resume }[event.key];
    if (action) action(event.preventDefault());
  });
  document.addEventListener("selectionchange", () => isSelecting() && pause("reader"));
  new ResizeObserver(() => paused || toBottom()).observe(scroller);
  setInterval(drawState, 500);
}

export function takeLines(page, ofRun) {
  run = ofRun;
  const isNew =
    subject !== (subject = JSON.stringify([run.id, view.core, view.launch, view.kind, view.search, view.line]));
  const isRenumbered = reading !== (reading = page.reading);
  if (isNew) {
    request = absent = null;
    if (paused === "reader") paused = false;
  }
  if (isNew && view.line) openAround(view.line);
  else if (paused && !isNew && isRenumbered) findPlaceAgain();
  else if (paused && !isNew) beyond.later ||= (page.rows.at(-1)?.[0] ?? -1) > (lines.lastChild?.number ?? -1);
  else follow(page, isNew || isRenumbered);
  drawState();
}

function follow(page, isNew) {
  if (page.more && !page.fresh) sampledAt = performance.now();
  const last = isNew ? undefined : lines.lastChild?.number;
  // A fresh page that meets the lines on screen goes on from them, which keeps a selection and the focus.
  const goesOn =
    last !== undefined && (page.fresh ? page.rows.some(([number]) => number === last) : !page.more && !page.forgotten);
  if (goesOn) lines.append(...elementsOf(page).filter((it) => it.number > last));
  else replaceAll(page);
  beyond.later = false;
  trim(MOST_LIVE, "more");
  drawState();
  toBottom();
}

function elementsOf(page) {
  const longest = Math.max(
    0,
    ...page.about.map(([who, block]) => who.length + (block === null ? 0 : 7 + String(block).length)),
  );
  lines.style.setProperty("--who", Math.max(longest, Number(lines.style.getPropertyValue("--who"))));
  return page.rows.map((row, index) => line(row, page.about[index]));
}

function replaceAll(page) {
  lines.style.removeProperty("--who");
  lines.replaceChildren(...elementsOf(page));
  beyond = { more: page.more, later: page.later, forgotten: page.forgotten };
  drawState();
}

function trim(most, end) {
  while (lines.childNodes.length > most) {
    (end === "more" ? lines.firstChild : lines.lastChild).remove();
    beyond[end] = true;
  }
}

/** Null if it failed, or if other lines have been asked for since. */
async function fetchPage(which) {
  const own = (request = {});
  const page = await get("api/lines", { ...about(run, "core", "launch", "kind", "search"), ...which }).catch(
    () => null,
  );
  if (request !== own) return null;
  request = null;
  return page;
}

async function openAround(record, offset = scroller.clientHeight / 3) {
  pause("reader");
  replaceAll({ rows: [], about: [] });
  const page = await fetchPage({ around: record });
  if (!page) return resume();
  if (record === view.line) absent = page.absent;
  replaceAll(page);
  const target = [...lines.children].find((it) => it.number >= page.number) ?? lines.lastChild;
  scroller.scrollTop = (target?.offsetTop ?? 0) - offset;
}

/** The server has read the run anew, so only a record tells where we were. */
function findPlaceAgain() {
  const top = [...lines.children].find((it) => it.record && it.offsetTop >= scroller.scrollTop);
  if (top) openAround(top.record, top.offsetTop - scroller.scrollTop);
  else if (view.line) openAround(view.line);
  else resume();
}

async function toStart() {
  pause("reader");
  const page = await fetchPage({ after: -1, reading });
  if (!page) return;
  replaceAll(page);
  scroller.scrollTop = 0;
}

async function extend(end) {
  const edge = end === "more" ? lines.firstChild : lines.lastChild;
  if (request || !beyond[end]) return;
  pause("reader");
  const page = await fetchPage({ [end === "more" ? "before" : "after"]: edge?.number ?? -1, reading });
  if (!page) return;
  const top = edge?.offsetTop;
  lines[end === "more" ? "prepend" : "append"](...elementsOf(page));
  beyond[end] = page[end];
  if (end === "more") beyond.forgotten = page.forgotten;
  trim(MOST_PAUSED, end === "more" ? "later" : "more");
  drawState();
  if (edge) scroller.scrollTop += edge.offsetTop - top;
}

export function togglePause() {
  if (paused) resume();
  else pause("button");
}

function resume() {
  [paused, request] = [false, null];
  if (view.line) go({ line: "" });
  else askAgain();
  drawState();
}

function pause(why) {
  paused ||= why;
  pin(); // or a newer job would take the lines away
  drawState();
  return true;
}

const isSelecting = () => !getSelection().isCollapsed && lines.contains(getSelection().anchorNode);

function toBottom() {
  scroller.scrollTop = scroller.scrollHeight;
  scrolledTo = scroller.scrollTop;
}

function onScroll() {
  const below = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight;
  if (!paused && below >= 4 && scroller.scrollTop < scrolledTo) pause("reader");
  else if (paused === "reader" && below < 4 && !(beyond.later || view.line || request || isSelecting())) resume();
  if (paused && scroller.scrollTop < NEAR_PX) extend("more");
  if (paused && below < NEAR_PX) extend("later");
}

function drawState() {
  const sampling = performance.now() - sampledAt < SAMPLING_MS;
  const live = sampling && "Sampling: lines arrive faster than they can be shown. Pause or filter to read them all.";
  show($("no-line"), absent && sentence(visible(absent)));
  show($("log-state"), paused ? `Paused${beyond.later ? ", with newer lines below" : ""}` : live);
  show($("pause"), paused ? "Resume" : "Pause");
  const filtered = view.core || view.kind || view.search || view.launch;
  const none = filtered ? "No line matches these filters so far." : "This run has printed nothing so far.";
  const gone = ["Earlier lines are no longer kept here. ", h("code", null, "ascdump tail --from-start"), " has them."];
  const earlier = beyond.more ? h("button", null, "Show earlier lines") : beyond.forgotten && h("p", null, gone);
  show($("earlier"), earlier, Boolean(subject) && !lines.firstChild && h("p", null, request ? "Loading…" : none));
  show($("later"), beyond.later && h("button", null, "Show later lines"));
}
