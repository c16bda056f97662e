// The answer of `ascdump where`: asserts, first NaNs, and the cores grouped by where they were last seen.

import { $, h, show } from "./dom.js";
import { ago, counted, nameRanks, sentence, visible } from "./format.js";
import { badge } from "./marks.js";
import { coreFilter, plainName, recordView } from "./places.js";
import { link } from "./view.js";

const MOST_ROWS = 10;
const VERBS = { printf: "printed", assert: "failed", tensor: "dumped", timestamp: "stamped", meta: "reported" };

let shown;

const quote = (text) => h("code.quote", null, visible(text));
const who = ({ kind, core, n, block, launch, thread, op, times }) => [
  link("a", { core: coreFilter(core), ...recordView({ kind, core, n }) }, null, plainName(core, shown)),
  block !== undefined && !core.includes("block") && h("span.faint", null, ` block ${block}`),
  launch !== undefined && h("span.faint", null, ` launch ${launch}`),
  thread && h("span.faint", null, ` thread ${thread.join(",")}`),
  op && h("span.faint", null, ` in ${visible(op)}`),
  times > 1 && h("span.faint", null, ` printed ${counted(times, "time")}`),
];

export function drawWhere({ asserts, nonfinite, groups, total, silent, unnamed, warnings, spread, ranks }, run) {
  shown = run;
  const ofRank = ranks.length ? ` of rank ${run.rank}` : "";
  show(
    $("where"),
    warnings.map((text) => h("p.warning", null, sentence(visible(text)))),
    silent.map((blocks) => h("p.warning", null, `Nothing came from ${blocks}.`)),
    ranks.length > 0 && [
      h("h3", null, "Where each rank was last seen"),
      ranks.map((it) => fold(it, ranks, run.findings[0])),
    ],
    spread.reduce((cores, wave) => cores + wave.cores, 0) > 1 && [
      h("h3", null, "How it spread"),
      spread.slice(0, MOST_ROWS).map(wave),
      spread.every((it) => it.launch === null) &&
        h("p.note", null, "No launch is known, so the first is that with the fewest dumps before it."),
    ],
    sightings(`Failed asserts${ofRank}`, "assert", asserts),
    sightings(`First NaN or Inf${ofRank}`, "nan", nonfinite),
    h("h3", null, `Where each core${ofRank} was last seen`),
    groups.map((group) => place(group, total)),
    unnamed.map((it) => h("p.note", null, "The last record that names no core: ", quote(it.text))),
    h(
      "p.note",
      null,
      groups.length
        ? "A core that stopped elsewhere than the rest may be stuck, but silence alone does not prove it."
        : total
          ? "These cores have written nothing."
          : "No record names its core or block.",
    ),
  );
}

function fold({ ranks, run, odd, launch, records, varies, places, other_places: others }, all, first) {
  const mark = (first?.rank === ranks[0] && { assert: "assert", nan: "nan", inf: "nan" }[first.kind]) || "odd";
  const share = ranks.length / all.flatMap((it) => it.ranks).length;
  const about = [
    launch !== null && `in launch ${launch}`,
    counted(records, "record"),
    others > 0 && `cores at ${counted(others, "more place")}`,
    varies && "numbers differ between ranks",
  ];
  return h(
    "div.place",
    { "data-odd": odd && "" },
    h(
      "div",
      null,
      odd && [badge(mark), " "],
      link("a", { run }, null, nameRanks(ranks)),
      h("i.share", { style: `--share: ${share};` }),
    ),
    h(
      "div",
      null,
      places.map(({ cores, kind, text, printed }) =>
        h("div", null, `${cores} last ${VERBS[kind]} `, quote(text), printed && [" after printing ", quote(printed)]),
      ),
      h("div.faint", null, about.filter(Boolean).join(" · ")),
    ),
  );
}

function wave({ launch, ranks, cores, tensors }) {
  const when = launch === null ? "launch unknown" : link("a", { launch: String(launch) }, null, `launch ${launch}`);
  const reach = `${counted(cores, "core")}${ranks.length ? ` of ${nameRanks(ranks)}` : ""}`;
  return h(
    "div.place",
    null,
    h("div", null, when),
    h("div", null, `${reach}, in ${visible(tensors.slice(0, 3).join(", "))}`),
  );
}

function sightings(title, mark, list) {
  if (!list.length) return null;
  return [
    h("h3", null, title),
    list.slice(0, MOST_ROWS).map(({ first, likewise, numbers }) => {
      const more = likewise.length > MOST_ROWS && `and ${likewise.length - MOST_ROWS} more`;
      const others = likewise.slice(0, MOST_ROWS).map((it) => [who(it), " "]);
      return h(
        "div.place",
        null,
        h("div", null, badge(mark), " ", who(first)),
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
  const { text, printed, time_us: when } = alone || count > members.length ? members[0] : group;
  return h(
    "div.place",
    { "data-odd": odd && "" },
    h(
      "div",
      null,
      odd && [badge("odd"), " "],
      alone
        ? who(members[0])
        : h("strong", null, counted(members.length, group.cores.includes("block") ? "block" : "core")),
      h("i.share", { style: `--share: ${count / total};`, title: `${count} of ${total} cores` }),
    ),
    h(
      "div",
      null,
      h("div", null, `last ${VERBS[group.kind]} `, quote(text), !alone && group.varies && " (numbers vary)"),
      printed && h("div.faint", null, "after printing ", quote(printed)),
      !alone && exceptions.map(exception),
      !alone && h("div.faint", null, group.cores),
      count > members.length && h("div.faint", null, `like ${counted(count - members.length, "other core")}`),
    ),
    when && h("div.faint", null, ago(when)),
  );
}
