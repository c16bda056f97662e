// The lines. Those on screen are always consecutive: when more arrive than can be drawn, the newest replace them all,
// and scrolling back fetches what was passed over.

import { $, h, show } from "./dom.js";
import { get } from "./feed.js";
import { clock, coreFilter, visible } from "./format.js";
import { go, view } from "./view.js";

const MOST_LIVE = 600;
const MOST_PAUSED = 4000;
const SAMPLING_MS = 2000;

const [scroller, lines] = [$("scroller"), $("lines")];
let askAgain;
let shown = ""; // which run and filters the lines are of
let paused = false; // or "button", or "scroll"
let before = { more: false, forgotten: false };
let missed = false;
let fetching = false;
let sampledAt = -Infinity;
let scrolledTo = 0;
let whoWidth = 7;

export function startLog(ask) {
  askAgain = ask;
  $("pause").addEventListener("click", togglePause);
  $("earlier").addEventListener("click", loadEarlier);
  scroller.addEventListener("scroll", onScroll);
  new ResizeObserver(() => paused || toBottom()).observe(scroller);
  setInterval(drawState, 500);
}

export function takeLines(page, run) {
  const subject = JSON.stringify([run?.id, view.core, view.kind, view.search]);
  if (paused && subject === shown) {
    missed ||= page.rows.at(-1)?.[0] !== lines.lastChild?.number;
    return drawState();
  }
  if (paused === "scroll") paused = false;
  if (page.more && !page.fresh) sampledAt = performance.now();
  if (page.fresh || page.more || page.forgotten) {
    lines.replaceChildren();
    whoWidth = 7;
    before = page;
  }
  [shown, missed] = [subject, false];
  lines.append(...page.rows.map(line));
  while (lines.childNodes.length > MOST_LIVE) {
    lines.firstChild.remove();
    before = { more: true };
  }
  drawState();
  toBottom();
}

export function togglePause() {
  if (paused) {
    paused = false;
    askAgain();
  } else pause("button");
  drawState();
}

function pause(why) {
  paused ||= why;
  if (!view.run) go({}, { replace: true }); // or a newer run would take the lines away
}

function toBottom() {
  scroller.scrollTop = scroller.scrollHeight;
  scrolledTo = scroller.scrollTop;
}

function onScroll() {
  const atBottom = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 4;
  if (!paused && !atBottom && scroller.scrollTop < scrolledTo) pause("scroll");
  else if (paused === "scroll" && atBottom && !missed) togglePause();
  if (paused && scroller.scrollTop < 100) loadEarlier();
  drawState();
}

async function loadEarlier() {
  const first = lines.firstChild;
  if (fetching || !before.more || !first) return;
  pause("scroll");
  fetching = true;
  const page = await get("api/lines", { before: first.number }).catch(() => null);
  fetching = false;
  if (!page || first !== lines.firstChild) return;
  const top = first.offsetTop;
  before = page;
  lines.prepend(...page.rows.map(line));
  drawState();
  scroller.scrollTop += first.offsetTop - top;
  while (lines.childNodes.length > MOST_PAUSED) {
    lines.lastChild.remove();
    missed = true;
  }
}

function line([number, timeUs, core, block, kind, text]) {
  const filter = core && JSON.stringify({ core: coreFilter(core) });
  const element = h(
    `div.line.${kind}`,
    null,
    h("time", null, clock(timeUs)),
    h("span.who", { "data-go": filter || null }, core, block !== null && h("span.faint", null, ` block ${block}`)),
    h("span", null, highlighted(visible(text))),
  );
  whoWidth = Math.max(whoWidth, element.children[1].textContent.length);
  lines.style.setProperty("--who", `${whoWidth}ch`);
  element.number = number;
  return element;
}

function highlighted(text) {
  if (!view.search) {
    const head = /^\[(AI[CV] Block|block) [^\]]*\] /.exec(text)?.[0];
    return head ? [h("span.head", null, head), text.slice(head.length)] : text;
  }
  const parts = text.split(new RegExp(`(${view.search.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")})`, "i"), 41);
  const rest = text.slice(parts.join("").length);
  return [parts.map((part, index) => (index % 2 ? h("mark", null, part) : part)), rest];
}

function drawState() {
  const sampling = performance.now() - sampledAt < SAMPLING_MS;
  const live = sampling && "Sampling: lines arrive faster than they can be shown. Pause or filter to read them all.";
  show($("log-state"), paused ? `Paused${missed ? ", with newer lines waiting" : ""}` : live);
  show($("pause"), paused ? "Resume" : "Pause");
  const filtered = view.core || view.kind || view.search;
  const none = filtered ? "No line matches these filters so far." : "This run has printed nothing so far.";
  const gone = ["Earlier lines are no longer kept here. ", h("code", null, "ascdump tail --from-start"), " has them."];
  const earlier = before.more ? h("button", null, "Show earlier lines") : before.forgotten && h("p", null, gone);
  show($("earlier"), earlier, Boolean(shown) && !lines.firstChild && h("p", null, none));
}
