// The answer of `ascdump timing --baseline`: how each stage has changed, and whether that is more than noise.

import { h } from "./dom.js";
import { counted, sentence, visible, whole } from "./format.js";

const VERDICTS = {
  slower: ["assert", "▲ slower"],
  faster: ["good", "▼ faster"],
  unproven: ["loss", "? unproven"],
  added: ["info", "added"],
  removed: ["info", "removed"],
};

const percent = (share) =>
  share === null ? "" : share >= 100 ? ">+9999%" : `${share < 0 ? "−" : "+"}${Math.abs(100 * share).toFixed(1)}%`;

export function baseline(result, perUs) {
  if (!result) return h("p.note", null, "Comparing…");
  if (result.error) return h("p.warning", null, sentence(visible(result.error)));
  const changes = [...result.stages, result.launch];
  const reach = Math.max(0.05, ...changes.map((it) => 1.2 * Math.abs(Math.log1p(it.change ?? 0))));
  const head = [
    h("th", null, "Stage"),
    ["Baseline, cycles", "This run", "Change", `${100 * result.confidence}% interval`].map((name) =>
      h("th.number", null, name),
    ),
    h("th.wide", null, "Faster · slower"),
    h("th", null, "Verdict"),
  ];
  const extent = (side) => counted(result[side].launches, "launch", "launches");
  return [
    h(
      "table",
      null,
      h("thead", null, h("tr", null, head)),
      h(
        "tbody",
        null,
        changes.map((it) => row(it, perUs, reach)),
      ),
    ),
    h("p.note", null, `Means of ${extent("old")} in the baseline, and ${extent("new")} in this run.`),
    result.warnings.map((text) => h("p.warning", null, sentence(visible(text)))),
  ];
}

function row({ title, old, new: now, change, low, high, verdict }, perUs, reach) {
  const time = (mean) =>
    h("td.number", null, mean ? [whole(mean.cycles), h("small", null, `${(mean.cycles / perUs).toFixed(2)} µs`)] : "–");
  const along = (share) => 50 + 50 * Math.max(-1, Math.min(1, Math.log1p(Math.max(share ?? change, -1)) / reach));
  const [mark, words] = VERDICTS[verdict] ?? [];
  const style = `--at: ${along(change)}%; --low: ${along(low)}%; --high: ${along(high)}%;`;
  return h(
    "tr",
    null,
    h("th", { scope: "row" }, visible(title).replace(" -> ", " → ")),
    time(old),
    time(now),
    h("td.number", null, h("strong", null, percent(change))),
    h("td.number.faint", null, low !== null && `${percent(low)} to ${percent(high)}`),
    h("td", null, change !== null && h(`i.interval.${mark ?? "noise"}`, { style })),
    h("td", null, mark ? h(`span.badge.${mark}`, null, words) : h("span.faint", null, "within noise")),
  );
}
