// The choice of what to compare with, which Compare and Timing share.

import { h, show } from "./dom.js";
import { visible } from "./format.js";
import { nameOf } from "./jobs.js";
import { choices, go, view } from "./view.js";

export const isGolden = () => view.against.startsWith("golden:");

/** Offers the jobs that are listed, so searching the list finds any. Returns whether there is anything to choose. */
export function drawAgainst(parent, run, fleet, { label, golden }) {
  const nameJob = (job) => Object.values(nameOf(job)).filter(Boolean).join(" · ");
  const nameRank = (it) =>
    ["rank", "device"]
      .filter((key) => it[key] !== null)
      .map((key) => `${key} ${it[key]}`)
      .join(", ");
  const groups = {
    "Golden data": golden ? fleet.golden.map((path) => [`golden:${path}`, visible(path)]) : [],
    Jobs: fleet.runs.filter((it) => it.id !== run.listed_as).map((it) => [it.id, nameJob(it)]),
    "This job": run.ranks.filter((it) => it.id && it.id !== run.id).map((it) => [it.id, nameRank(it)]),
  };
  const chosen = golden || !isGolden() ? view.against : "";
  const offered = Object.values(groups)
    .flat()
    .map(([value]) => value);
  const option = ([value, name]) => h("option", { value }, name);
  const isOwnRank = run.ranks.some((it) => it.id === chosen);
  show(
    parent,
    h(
      "label.field",
      null,
      label,
      h(
        "select",
        null,
        option(["", "nothing"]),
        chosen && !offered.includes(chosen) ? option([chosen, visible(chosen)]) : null,
        Object.entries(groups).map(
          ([label, options]) => options.length > 0 && h("optgroup", { label }, options.map(option)),
        ),
      ),
    ),
    Boolean(chosen) &&
      run.ranks.length > 1 &&
      !isOwnRank &&
      h("div.segments", null, choices("scope", { "": "Whole job", rank: "This rank" })),
  );
  const select = parent.querySelector("select");
  if (select.value !== chosen) select.value = chosen;
  select.onchange = () => go({ against: select.value });
  return offered.length > 0;
}
