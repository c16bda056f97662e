// One line of the log.

import { h } from "./dom.js";
import { clock, counted, visible } from "./format.js";
import { coreFilter } from "./places.js";
import { get } from "./request.js";
import { link, view } from "./view.js";

export function line([number, timeUs, , , kind, told], [who, block, record, doubtful, cut]) {
  const text = cut ? told.slice(0, told.lastIndexOf(" … and ")) : told;
  const filter = who && JSON.stringify({ core: coreFilter(who) });
  const isFiltered = view.search || view.kind;
  const action = (changes, name) =>
    link(name === "Link" ? "a.action.minor" : "a.action", changes, { tabindex: name === "Link" && -1 }, name);
  const element = h(
    `div.line.${kind}`,
    { "aria-current": record === view.line && "true", "data-doubtful": doubtful && "" },
    timeUs > 0 && h("time", null, clock(timeUs)),
    h("span.who", { "data-go": filter || null }, who, block !== null && h("span.faint", null, ` block ${block}`)),
    h("span.words", null, highlighted(visible(text)), cut > 0 && more(cut, [...text].length)),
    record && kind === "tensor" && action({ tab: "tensors", desc: "", record }, "Open"),
    record && action({ search: "", kind: "", line: record }, isFiltered ? "In context" : "Link"),
  );
  return Object.assign(element, { number, record });
}

const more = (cut, start) => h("button", { "data-start": start }, `Read on: ${counted(cut, "more character")}`);

export async function readOn(button, run, reading) {
  const which = { run: run.id, reading, number: button.closest(".line").number, start: button.dataset.start };
  button.disabled = true;
  const piece = await get("api/line", which).catch(() => null);
  if (piece)
    button.replaceWith(h("span", null, highlighted(visible(piece.text)), piece.cut > 0 && more(piece.cut, piece.end)));
  button.disabled = false;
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
