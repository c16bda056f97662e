// What the page says when something is missing: what is happening, and what to do about it.

import { $, h, show } from "./dom.js";
import { counted, sentence, visible } from "./format.js";
import { link, view } from "./view.js";

const REMEDIES = {
  overrun:
    "The device overwrote its ring before it was read: dump less, or raise simd_printf_fifo_size_per_core in the " +
    "JSON file given to aclInit. A tensor larger than the ring vanishes without a trace.",
  overflow: "Output did not fit: dump less, or enlarge the dump buffer.",
  retention: "The collector had already removed them: raise store.max_size or store.max_age.",
};

const code = (text) => h("code", null, text);
const banner = (level, title, ...text) => h(`div.banner.${level}`, null, h("strong", null, title), " ", text);

export function drawStates({ socket, fleet, run, opening, refused }) {
  const live = socket === "open" && fleet?.connected;
  const up = { broker: "Connected", store: "Store", files: "Files" }[fleet?.source];
  const word = socket === "opening" ? "Connecting" : socket !== "open" ? "No server" : live ? up : "No broker";
  $("connection").dataset.on = Boolean(live);
  $("connection").title = live ? visible(fleet.detail) : "";
  show($("connection"), word);
  show($("banners"), connection(socket, fleet), fleet && aboutFleet(fleet, run), run && aboutRun(run, refused));
  $("empty").hidden = Boolean(run) || !fleet;
  if (fleet && !run) show($("empty"), emptiness(fleet, opening));
}

function connection(socket, fleet) {
  if (socket === "refused") {
    return banner("bad", "The token has changed.", "Open the address that ", code("ascdump web"), " printed.");
  }
  if (socket === "lost") {
    const remedy = ["Check that ", code("ascdump web"), " still runs. The page reconnects by itself."];
    return banner("bad", "The server does not answer, so this is not live.", remedy);
  }
  if (!fleet || fleet.connected) return null;
  const remedy = "Check that it runs. Trying again; what the collectors gather meanwhile will follow.";
  return banner("bad", "No connection to the broker.", `${sentence(visible(fleet.detail))} ${remedy}`);
}

function aboutFleet(fleet, run) {
  const own = fleet.connected ? fleet.collectors.filter((it) => !run || run.hosts.includes(it.host)) : [];
  const ailing = own
    .filter((it) => !it.online || it.silent || it.full)
    .slice(0, 3)
    .map(({ host, collector, online, silent }) => {
      const name = visible(`${host}/${collector}`);
      if (silent)
        return banner("bad", `${name} has gone silent, so this is not live.`, "It or the broker has stalled, or the way there.");
      if (online)
        return banner("bad", `The store of ${name} is full.`, "Free some disk space there, or output may be lost.");
      return banner(
        "warn",
        `${name} is offline.`,
        "Newer output will follow when it is back. Run ",
        code("ascdump status"),
        " on that host.",
      );
    });
  const warnings = fleet.connected && fleet.total ? fleet.warnings.slice(0, 3) : [];
  const shared = own
    .filter((it) => it.namesake)
    .slice(0, 3)
    .map(({ host, collector }) =>
      banner(
        "warn",
        `Two daemons on this broker are both ${visible(`${host}/${collector}`)}.`,
        "Of two runs with one name only one is shown, and the history of a daemon that stops is left out. ",
        ["Give each its own ", code("--name"), ", or its own host in the configuration."],
      ),
    );
  return [ailing, shared, warnings.map((text) => banner("warn", "The list of jobs may be incomplete:", `${visible(text)}.`))];
}

function aboutRun(run, refused) {
  const reasons = Object.entries(run.loss_reasons);
  const causes = reasons.map(([reason, count]) => `${visible(reason)} ×${count}`).join(", ");
  const remedy = reasons.map(([reason]) => Object.hasOwn(REMEDIES, reason) && REMEDIES[reason]).find(Boolean);
  const lossy = run.ranks.find((it) => it.losses && it.id === run.id) ?? run.ranks.find((it) => it.losses) ?? run;
  const losses = link("a", { run: lossy.id, tab: "log", kind: "loss", core: "", search: "" }, null, "Show the losses");
  const lost = run.losses > run.doubts ? "Some output of this run was lost" : "This run may be incomplete";
  const { asserts, nan } = run.collected;
  const had = `As collected, it had ${counted(asserts, "failed assert")} and ${counted(nan, "tensor")} with NaN. `;
  const commands = "The maps and findings count them, and the commands read them all.";
  return [
    refused.kind && banner("warn", "The filter is not applied.", `${visible(refused.kind)}.`),
    !run.caught_up &&
      banner("info", `Reading this job${percent(run.progress)}.`, "The answers are of what has been read so far."),
    run.behind && banner("info", "This page is behind the job.", "Nothing is lost while the collector still holds it."),
    run.error && banner("bad", "Not all of it could be read.", sentence(visible(run.error))),
    run.removed && banner("warn", `Retention has removed ${run.removed}.`, had, REMEDIES.retention),
    run.losses > 0 &&
      !(run.removed && reasons.length === 1) &&
      banner("warn", `${lost} (${causes}).`, remedy && `${remedy} `, losses),
    run.doubtful > 0 &&
      banner(
        "info",
        `${counted(run.doubtful, "record is", "records are")} doubtful.`,
        "They may be the runtime's copies, so they are marked, and make no finding. ",
        code("ascdump exec --tap"),
        " leaves no doubt.",
      ),
    run.partial &&
      !run.removed &&
      !run.losses &&
      banner(
        "warn",
        "The start of this run was not read.",
        "For all that the collector holds, start with ",
        code("ascdump web --from-start"),
        ".",
      ),
    !run.whole && banner("info", "The job's earliest records are no longer kept here.", commands),
    run.unmapped > 0 &&
      banner(
        "info",
        `${counted(run.unmapped, "more core or block", "more cores or blocks")} than the map holds.`,
        "The Cores field can choose them.",
      ),
  ];
}

const percent = (share) => (share ? `, ${Math.min(99, Math.floor(100 * share))}%` : "");

function emptiness(fleet, opening) {
  const say = (title, ...text) => [h("h1", null, title), text.map((it) => h("p", null, it))];
  const offline = fleet.collectors.filter((it) => !it.online);
  const named = view.run || view.job;
  const store = ["On its host, ", code("ascdump web --state-dir DIR"), " reads what it has stored."];
  if (!fleet.connected)
    return say("Waiting for the broker", ["To use another, give ", code("ascdump web --broker URL")]);
  if (!fleet.caught_up) return say(`Reading${percent(fleet.progress)}…`, visible(fleet.name));
  if (opening && !opening.caught_up)
    return say("Reading this job…", offline.length ? store : `${counted(opening.records, "record")} so far.`);
  if (opening?.error)
    return say("This job cannot be read", sentence(visible(opening.error)), offline.length > 0 && store);
  if (offline.length) {
    const title =
      fleet.collectors.length > 1
        ? `${counted(offline.length, "collector is", "collectors are")} offline`
        : "The collector is offline";
    return say(title, "Its runs cannot be listed or read until it is back.", store);
  }
  if (named) {
    const newest = link("a", { job: "" }, null, "Show the newest job");
    return say(
      "This run is not here",
      code(visible(named)),
      fleet.source !== "files" && "Retention may have removed it.",
      newest,
    );
  }
  if (fleet.warnings.length)
    return say("Nothing could be read", ...fleet.warnings.map((text) => sentence(visible(text))));
  if (fleet.source === "broker" && !fleet.collectors.length) {
    return say(
      "No collector yet",
      ["Start a collector on the machine with the NPU: ", code("ascdump run --watch DIR")],
      ["If it uses another broker, name that with ", code("ascdump web --broker URL")],
    );
  }
  return say(
    "No output yet",
    ["Run your job with ", code("ASCEND_DUMP_PATH"), " set to a watched folder, and it appears here."],
    ["If it is running already, ", code("ascdump doctor"), " on its host says what is in the way."],
  );
}
