// The list of hosts and runs, and the chosen run's heading.

import { $, h, show } from "./dom.js";
import { ago, compact, counted, visible, whole } from "./format.js";
import { MARKS } from "./map.js";
import { link, view } from "./view.js";

const PROBLEMS = [
  ["asserts", "assert", "Asserts"],
  ["nonfinite", "nan", "NaN / Inf"],
  ["losses", "loss", "Losses"],
];

export function drawFleet(fleet, shown) {
  const note = (text, title) => h("p.note", { title }, text);
  show(
    $("fleet"),
    fleet.collectors.map((collector) => {
      const runs = fleet.runs.filter((run) => run.host === collector.host && run.collector === collector.collector);
      return h(
        "section",
        null,
        host(collector, fleet.connected),
        runs.map((run) => entry(run, shown)),
      );
    }),
    view.run &&
      fleet.runs.length > 0 &&
      note(link("a", { run: "", desc: "", tensor: "" }, null, "Follow the newest run")),
    fleet.forgotten_runs > 0 && note(`${counted(fleet.forgotten_runs, "older run")} no longer listed`),
    fleet.skipped > 0 &&
      note(
        `${counted(fleet.skipped, "message")} skipped`,
        "Something else publishes malformed messages on our topics.",
      ),
  );
}

function host({ host, collector, online, backlog, remarks }, connected) {
  const name = visible(collector === "main" ? host : `${host}/${collector}`);
  const state = connected ? (online ? "online" : "offline") : "unknown";
  return h(
    "header",
    null,
    h("h2", { title: name }, name),
    h("span.state", { "data-on": String(state === "online") }, state),
    state === "online" &&
      h("span.backlog", { title: "Messages that it has stored and not yet sent" }, `backlog ${whole(backlog)}`),
    remarks.map((text) => h("p.warning", null, visible(text))),
  );
}

/** The `printf/<time>` or `tap/<time>` at the end of a path is the least telling part. */
function nameOf(run) {
  const [, job, folder] = /^(.+)\/((?:printf|tap)\/[^/]+)$/s.exec(run.run) ?? [null, run.run, ""];
  return { job: visible(job) + (run.device === undefined ? "" : ` · device ${run.device}`), folder: visible(folder) };
}

function entry(run, shown) {
  const badges = PROBLEMS.filter(([key]) => run[key]).map(([key, mark, name]) =>
    h(`span.badge.${mark}`, { title: name }, `${MARKS[mark].sign} ${compact(run[key])}`),
  );
  return link(
    "a.run",
    { run: run.id, desc: "", tensor: "" },
    { "aria-current": run.id === shown?.id && "true", title: visible(run.run) },
    h("span.name", null, nameOf(run).job),
    h("span.about", null, h("span", null, run.rate ? `${compact(run.rate)} records/s` : ago(run.last_us)), badges),
  );
}

export function drawHeading(run) {
  const { job, folder } = nameOf(run);
  const figure = (name, value, mark) =>
    h("div", { "data-mark": mark }, h("dt", null, name), h("dd", null, whole(value)));
  const place = [visible(run.host), folder, `last output ${ago(run.last_us)}`].filter(Boolean).join(" · ");
  document.title = `${job} · ascdump`;
  show(
    $("heading"),
    h("div", null, h("h1", { title: visible(run.id) }, job), h("p", null, place)),
    h(
      "dl",
      null,
      figure("Records", run.records),
      figure("Per second", run.rate),
      PROBLEMS.map(([key, mark, name]) => figure(name, run[key] ?? 0, run[key] && mark)),
    ),
  );
}
