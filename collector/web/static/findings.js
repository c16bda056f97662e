// What to look at first, in the order in which `ascdump where` tells it. Each leads to its very record.

import { $, h, show } from "./dom.js";
import { counted, visible, whole } from "./format.js";
import { badge } from "./marks.js";
import { coreFilter, recordView } from "./places.js";
import { link, view } from "./view.js";

const KINDS = {
  nan: ["nan", "First NaN"],
  inf: ["nan", "First Inf"],
  assert: ["assert", "First assert"],
  odd: ["odd", "Odd one out", "where"],
  slow: ["slow", "Slow", "timing"],
};

export function drawFindings(run) {
  const isClean = !run.findings.length && run.caught_up;
  const scope = view.launch === "" ? "" : ` in launch ${view.launch}`;
  const none = run.records ? `No failed assert and no NaN${scope}${run.rate ? " so far" : ""}.` : `No records${scope}.`;
  const partial = run.losses > 0 || run.removed || run.partial ? " Some output is missing." : "";
  show($("findings"), run.findings.map(finding), isClean && h("li.none", null, none, partial));
}

function finding(it) {
  const [mark, name, tab] = KINDS[it.kind];
  const numbers = ["rank", "launch"].filter((key) => (it[key] ?? null) !== null).map((key) => `${key} ${it[key]}`);
  const target = {
    ...(it.run && { run: it.run }),
    core: tab ? "" : coreFilter(it.core),
    ...(tab ? { tab } : recordView(it)),
  };
  const share = it.count !== undefined && `, ${whole(it.values)} of ${counted(it.count, "value")}`;
  const others = it.others > 0 && `and ${whole(it.others)} more`;
  return h(
    "li",
    { "data-key": it.kind + Boolean(it.run) },
    link(
      "a",
      target,
      { title: visible(it.text) },
      badge(mark, name),
      h("strong", null, [...numbers, it.core].filter(Boolean).join(", ")),
      h("span.text", null, visible(it.text), share),
      others && h("span.others", null, others),
    ),
  );
}
