// The list of collectors and jobs, and the chosen job's heading.

import { $, h, show } from "./dom.js";
import { ago, compact, counted, date, visible, whole } from "./format.js";
import { badge } from "./marks.js";
import { link, view } from "./view.js";

const PROBLEMS = [
  ["asserts", "assert", "Asserts"],
  ["nonfinite", "nan", "NaN / Inf"],
  ["losses", "loss", "Losses"],
];
const PAGE = 50;
const MOST_LISTED = 2000;
const listing = { jobs: "", listed: PAGE, utc_offset: -new Date().getTimezoneOffset() };

export function startJobs(ask) {
  const setOpen = (open) => $("menu").setAttribute("aria-expanded", open);
  $("find-job").addEventListener("input", ({ target }) =>
    ask(Object.assign(listing, { jobs: target.value, listed: PAGE })),
  );
  $("menu").addEventListener("click", () => setOpen($("menu").ariaExpanded !== "true"));
  $("jobs").addEventListener("click", ({ target }) => {
    if (target.closest("a")) setOpen(false);
    if (target.matches("button")) ask(Object.assign(listing, { listed: listing.listed * 2 }));
  });
}

export function drawJobs(fleet, shown, live) {
  const note = (text, title) => h("p.note", { title }, text);
  const unlisted = fleet.found - fleet.runs.length;
  const hosts = new Set(fleet.runs.flatMap((it) => it.hosts)).size;
  show(
    $("collectors"),
    fleet.collectors.map((it) => collector(it, live)),
  );
  show(
    $("jobs"),
    fleet.runs.map((job) => entry(job, shown, live, hosts > 1)),
    unlisted > 0 &&
      (listing.listed < MOST_LISTED
        ? h("button.quiet", null, `Show more of ${whole(unlisted)} older`)
        : note(`Search to find ${counted(unlisted, "older job")}.`)),
    fleet.total > 0 && !fleet.found && note(`None of ${counted(fleet.total, "job")} matches.`),
    fleet.skipped > 0 &&
      note(
        `${counted(fleet.skipped, "message")} skipped`,
        "Something else publishes malformed messages on our topics.",
      ),
  );
  const newest =
    view.run || view.job ? link("a", { job: "" }, null, "Follow the newest job") : "Following the newest job";
  show($("following"), fleet.source !== "files" && fleet.total > 0 && newest);
}

function collector({ host, collector, online, silent, backlog }, live) {
  const name = visible(collector === "main" ? host : `${host}/${collector}`);
  const state = live ? (silent ? "silent" : online ? "online" : "offline") : "unknown";
  return h(
    "li",
    null,
    h("span.name", { title: name }, name),
    state === "online" &&
      backlog > 0 &&
      h("span.faint", { title: "Messages that it has stored and not yet sent" }, `backlog ${compact(backlog)}`),
    h("span.state", { "data-on": String(state === "online") }, state),
  );
}

export const nameOf = ({ name, stamp, began_us: began }) => ({
  name: visible(name),
  began: visible(stamp ?? (began ? date(began) : "")),
});

function entry(job, shown, live, withHosts) {
  const { name, began } = nameOf(job);
  const size = live && job.rate ? `${compact(job.rate)} records/s` : `${compact(job.records)} records`;
  const about = [job.ranks > 1 && `${job.ranks} ranks`, withHosts && visible(job.hosts.join(", ")), size];
  return link(
    "a.run",
    { job: job.id },
    { "data-key": job.id, "aria-current": job.id === shown?.listed_as && "true", title: visible(job.job) },
    h(
      "span.name",
      null,
      h("span", null, name),
      PROBLEMS.map(([key, mark]) => job[key] > 0 && badge(mark, compact(job[key]))),
    ),
    h("span.about", null, began),
    h("span.about", null, about.filter(Boolean).join(" · "), job.removed && " · part removed"),
  );
}

export function drawHeading(run, fleet, live) {
  const { name, began } = nameOf(run);
  const figure = (name, value, mark) => h("div", { "data-mark": mark }, h("dt", null, name), h("dd", null, value));
  const place = [
    run.rank !== undefined && `rank ${run.rank}`,
    run.device !== undefined && `device ${run.device}`,
    run.host && visible(run.host),
    began,
    run.last_us > 0 && `last output ${ago(run.last_us)}`,
  ];
  document.title = `${name} · ascdump`;
  show($("title"), h("h1", { title: visible(run.id) }, name), h("p", null, place.filter(Boolean).join(" · ")));
  show(
    $("figures"),
    figure("Records", whole(run.records)),
    fleet.source !== "files" && figure("Per second", live ? whole(run.rate) : "–"),
    PROBLEMS.map(([key, mark, name]) => figure(name, whole(run[key]), run[key] > 0 && mark)),
  );
}
