// What to look at first, in the order in which `ascdump where` tells it. Each leads to its very record.

import { $, h, show } from "./dom.js";
import { counted, nameRanks, visible, whole } from "./format.js";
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
  const none = run.records ? `No failed assert and no NaN${scope}${run.writing ? " so far" : ""}.` : `No records${scope}.`;
  const partial = run.losses > 0 || run.removed || run.partial ? " Some output is missing." : "";
  show($("findings"), run.findings.map((it) => finding(it, run)), isClean && h("li.none", null, none, partial));
}

function finding(it, { ranks }) {
  const [mark, name, tab] = KINDS[it.kind];
  const devices = ranks.filter(({ rank }) => rank === it.rank);
  const device = devices.length > 1 ? devices.find(({ id }) => id === it.run)?.device : null;
  const numbers = Object.entries({ rank: it.rank, device, launch: it.launch })
    .filter(([, number]) => (number ?? null) !== null)
    .map((pair) => pair.join(" "));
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
      it.tied_ranks?.length > 0 && h("span.text", null, `just as early on ${nameRanks(it.tied_ranks)}`),
      others && h("span.others", null, others),
    ),
  );
}

// On a small screen the view that it leads to is below the maps.
$("findings").addEventListener(
  "click",
  ({ target }) => target.closest("a") && $("views").scrollIntoView({ block: "nearest" }),
);
