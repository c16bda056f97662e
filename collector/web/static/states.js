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

export function drawStates({ socket, fleet, run, error }) {
  const live = socket === "open" && fleet?.connected;
  const word = socket === "opening" ? "Connecting" : socket !== "open" ? "No server" : live ? "Connected" : "No broker";
  $("connection").dataset.on = Boolean(live);
  $("connection").title = live ? `The broker at ${fleet.detail}` : "";
  show($("connection"), word);
  show($("banners"), connection(socket, fleet), fleet && collectors(fleet, run), run && aboutRun(run, error));
  $("empty").hidden = Boolean(run) || !fleet;
  if (fleet && !run) show($("empty"), emptiness(fleet));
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

function collectors(fleet, run) {
  const own = fleet.collectors.filter((it) => !run || (it.host === run.host && it.collector === run.collector));
  return own.slice(0, 3).map(({ host, collector, online, full, behind }) => {
    const name = visible(`${host}/${collector}`);
    const check = ["Run ", code("ascdump status"), " on that host."];
    const lagging = "Nothing is lost while the collector still holds them.";
    return [
      !online && banner("warn", `${name} is offline.`, "Newer output will follow when it is back. ", check),
      full && banner("bad", `The store of ${name} is full.`, "Free some disk space there, or output may be lost."),
      online && behind > 0 && banner("info", `This page is ${counted(behind, "message")} behind ${name}.`, lagging),
    ];
  });
}

function aboutRun(run, error) {
  const reasons = Object.entries(run.loss_reasons);
  const causes = reasons.map(([reason, count]) => `${visible(reason)} ×${count}`).join(", ");
  const remedy = reasons.map(([reason]) => Object.hasOwn(REMEDIES, reason) && REMEDIES[reason]).find(Boolean);
  const losses = link("a", { tab: "log", kind: "loss", core: "", search: "" }, null, "Show the losses");
  const earlier = ["Counts and answers cover the rest. For all that the collector holds, start with "];
  const lost = run.losses > run.doubts ? "Some output of this run was lost" : "This run may be incomplete";
  return [
    error && banner("warn", "The filter is not applied.", `${visible(error)}.`),
    run.losses && banner("warn", `${lost} (${causes}).`, remedy && `${remedy} `, losses),
    run.partial &&
      banner("info", "The start of this run was not read.", earlier, code("ascdump web --from-start"), "."),
    run.unmapped && banner("warn", `${counted(run.unmapped, "record")} left out.`, "They name too many cores or blocks."),
  ];
}

function emptiness(fleet) {
  const say = (title, ...text) => [h("h1", null, title), text.map((it) => h("p", null, it))];
  if (fleet.connected && !fleet.caught_up) return say("Reading history…", "Looking for collectors and what they hold.");
  if (view.run && fleet.connected) {
    const newest = link("a", { run: "", desc: "", tensor: "" }, null, "Show the newest run");
    const older = ["If it is an old one, start with ", code("ascdump web --from-start"), "."];
    return say("This run is not here", code(visible(view.run)), older, newest);
  }
  if (!fleet.collectors.length) {
    return say(
      fleet.connected ? "No collector yet" : "Waiting for the broker",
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
