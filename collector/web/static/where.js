// The answer of `ascdump where`: asserts, first NaNs, and the cores grouped by where they were last seen.

import { $, h, show } from "./dom.js";
import { ago, coreFilter, counted, sentence, visible } from "./format.js";
import { MARKS } from "./map.js";
import { link } from "./view.js";

const MOST_ROWS = 10;
const VERBS = { printf: "printed", assert: "failed", tensor: "dumped", timestamp: "stamped", meta: "reported" };

const quote = (text) => h("code.quote", null, visible(text));
const who = ({ core, block, thread, op, times }, tab = "log") => [
  link("a", { core: coreFilter(core), tab, desc: "", tensor: "" }, null, core),
  block !== undefined && !core.includes("block") && h("span.faint", null, ` block ${block}`),
  thread && h("span.faint", null, ` thread ${thread.join(",")}`),
  op && h("span.faint", null, ` in ${visible(op)}`),
  times > 1 && h("span.faint", null, ` printed ${counted(times, "time")}`),
];

export function drawWhere({ asserts, nonfinite, groups, total, silent, unnamed, warnings }) {
  show(
    $("where"),
    warnings.map((text) => h("p.warning", null, sentence(visible(text)))),
    silent.map((blocks) => h("p.warning", null, `Nothing came from ${blocks}.`)),
    sightings("Failed asserts", "assert", asserts, "log"),
    sightings("First NaN or Inf", "nan", nonfinite, "tensors"),
    h("h3", null, "Where each core was last seen"),
    groups.map((group) => place(group, total)),
    unnamed.map((it) => h("p.note", null, "The last record that names no core: ", quote(it.text))),
    h(
      "p.note",
      null,
      groups.length
        ? "A core that stopped elsewhere than the rest may be stuck, but silence alone does not prove it."
        : total ? "These cores have written nothing." : "No record names its core or block.",
    ),
  );
}

function sightings(title, mark, list, tab) {
  if (!list.length) return null;
  const badge = () => h(`span.badge.${mark}`, null, MARKS[mark].sign);
  return [
    h("h3", null, title),
    list.slice(0, MOST_ROWS).map(({ first, likewise, numbers }) => {
      const more = likewise.length > MOST_ROWS && `and ${likewise.length - MOST_ROWS} more`;
      const others = likewise.slice(0, MOST_ROWS).map((it) => [who(it, tab), " "]);
      return h(
        "div.place",
        null,
        h("div", null, badge(), " ", who(first, tab)),
        h(
          "div",
          null,
          quote(first.text),
          others.length > 0 && h("div.faint", null, "likewise ", others, more),
          numbers.length > 0 && h("div", null, "with other numbers: ", numbers.map((it) => it.join(": ")).join("; ")),
        ),
      );
    }),
    list.length > MOST_ROWS && h("p.note", null, `And ${list.length - MOST_ROWS} more. Choose a core on the map.`),
  ];
}

const exception = (it) =>
  h("div", null, "but ", who(it), " ", quote(it.text), it.printed && [" after printing ", quote(it.printed)]);

function place(group, total) {
  const { odd, count, members, exceptions } = group;
  const alone = members.length === 1;
  const { text, printed, time_us: when } = alone ? members[0] : group;
  return h(
    "div.place",
    { "data-odd": odd && "" },
    h(
      "div",
      null,
      odd && [h("span.badge.odd", { title: MARKS.odd.name }, MARKS.odd.sign), " "],
      alone ? who(members[0]) : h("strong", null, counted(members.length, group.cores.includes("block") ? "block" : "core")),
      h("i.share", { style: `--share: ${count / total};`, title: `${count} of ${total} cores` }),
    ),
    h(
      "div",
      null,
      h(
        "div",
        null,
        `last ${VERBS[group.kind]} `,
        quote(text),
        !alone && group.varies && " (numbers vary)",
      ),
      printed && h("div.faint", null, "after printing ", quote(printed)),
      !alone && exceptions.map(exception),
      !alone && h("div.faint", null, group.cores),
      count > members.length && h("div.faint", null, `like ${counted(count - members.length, "other core")}`),
    ),
    when && h("div.faint", null, ago(when)),
  );
}
