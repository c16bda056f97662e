// The tensors view: the descs, one desc's dumps in order, and one dump in full.

import { $, h, show } from "./dom.js";
import { get } from "./feed.js";
import { compact, counted, sentence, short, visible, whole } from "./format.js";
import { drawPicture } from "./heatmap.js";
import { drawSeries, dumpAt, isOdd } from "./series.js";
import { address, go, link, view } from "./view.js";

let panel, run, chosen;
let zoom = { of: null };
let [wanted, fetching] = ["", false];
let tensor = null;

const nameOf = ({ title }) => visible(title);

export function drawTensors(latest, ofRun) {
  [panel, run] = [latest, ofRun];
  const { descs, dumps, desc, partial, unlisted } = panel;
  $("descs").hidden = !descs.length;
  $("tensor-view").hidden = !dumps.length;
  $("no-tensors").hidden = dumps.length > 0;
  show(
    $("descs"),
    descs.map(entry),
    unlisted > 0 && h("p.note", null, `${counted(unlisted, "dump")} of further descs`),
  );
  if (!dumps.length) {
    const none = [
      `No tensors ${view.core ? "from these cores" : "so far"}. A kernel writes one with `,
      h("code", null, "DumpTensor"),
      ".",
    ];
    return show(
      $("no-tensors"),
      h("p", null, descs.length ? `No dump of desc ${desc} is kept for these cores.` : none),
    );
  }
  chosen = view.tensor ? Number(view.tensor) : (dumps.find(isOdd) ?? dumps.at(-1)).number;
  const key = h("span.key.end", null, h("i.band"), "min to max", h("i.mean"), "mean", h("b", null, "◆"), "NaN / Inf");
  const extent = `${partial ? "the latest " : ""}${counted(dumps.length, "dump")}, in the order collected`;
  const padding = panel.with_padding && ", any padding included";
  show(
    $("series-title"),
    h("h3", null, nameOf(descs.find((it) => it.desc === desc))),
    h("span.faint", null, extent, padding),
    key,
  );
  drawSeries($("series"), dumps, chosen);
  const range = { min: 1, max: dumps.length, now: dumps.findIndex((it) => it.number === chosen) + 1 };
  for (const [name, value] of Object.entries(range)) $("series").setAttribute(`aria-value${name}`, value);
  load();
  if (tensor) drawTensor();
}

function entry(it) {
  return link(
    "a",
    { desc: String(it.desc), tensor: "" },
    { "aria-current": it.desc === panel.desc && "true" },
    h("span.name", null, nameOf(it), it.nonfinite > 0 && h("span.badge.nan", null, `◆ ${compact(it.nonfinite)}`)),
    h("span.about", null, `${visible(it.dtype)} [${it.shape.join(", ")}] × ${compact(it.dumps)}`),
  );
}

async function load() {
  const request = { run: run.id, tensor: chosen, ...(zoom.of === chosen && zoom.corner) };
  if (fetching || JSON.stringify(request) === wanted) return;
  [wanted, fetching] = [JSON.stringify(request), true];
  const answer = await get("api/tensor", request).catch((error) => {
    if (error instanceof TypeError) wanted = ""; // the server was not reached: try again
    return { warning: error.message };
  });
  [tensor, fetching] = [{ ...answer, request }, false];
  drawTensor();
  if (wanted) load();
}

function drawTensor() {
  const { request, grid, stats } = tensor;
  const shape = grid?.shape ?? tensor.shape ?? [tensor.count];
  const step = (by, text, name) => h("button", { "data-step": by, "aria-label": name, title: name }, text);
  const place = [
    tensor.core,
    tensor.op && visible(tensor.op),
    tensor.block_idx !== undefined && !tensor.core.includes("block") && `block ${tensor.block_idx}`,
    tensor.n !== undefined && `record ${tensor.n}`,
  ];
  const form = `${tensor.dtype} [${shape.join(", ")}]${tensor.layout ? ` from ${tensor.layout}` : ""}`;
  const memory = [tensor.position, tensor.addr].filter(Boolean).join(" at ");
  show(
    $("tensor-title"),
    h("div.segments", null, step(-1, "‹", "Previous dump"), step(1, "›", "Next dump")),
    tensor.dtype && h("h3", null, place.filter(Boolean).join(" · ")),
    tensor.dtype && h("span.faint", null, visible([form, memory].filter(Boolean).join(" · "))),
    h("span.end"),
    request.row !== undefined && h("button", { "data-unzoom": "" }, "Zoom out"),
    tensor.has_bytes && h("a.button", { href: address(request, "api/tensor.npy"), download: "" }, "Download .npy"),
  );
  show($("tensor-warning"), visible([tensor.warning?.trim(), ...(tensor.caveats ?? []).map(sentence)].filter(Boolean).join(" ")));
  const figures = stats && [
    ...["min", "max", "mean"].map((name) => [name, short(stats[name], 7)]),
    ...Object.entries({ NaN: stats.nan, Inf: stats.inf, zero: stats.zero }).map(([name, count]) => [
      name,
      whole(count),
    ]),
  ];
  show(
    $("stats"),
    figures?.map(([name, value]) => h("div", null, h("dt", null, name), h("dd", null, value))),
  );
  $("picture").classList.toggle("bare", !grid);
  if (grid) drawPicture(tensor, (corner) => setZoom({ of: request.tensor, corner }));
}

function setZoom(to) {
  zoom = to;
  if (to.of !== null) choose({ number: to.of });
  load();
}

const choose = (dump) => dump && go({ desc: String(panel.desc), tensor: String(dump.number) }, { replace: true });
const stepBy = (by) => {
  const now = Number(view.tensor || chosen);
  choose(by > 0 ? panel.dumps.find((it) => it.number > now) : panel.dumps.findLast((it) => it.number < now));
};

$("tensor-title").addEventListener("click", ({ target }) => {
  if (target.dataset.step) stepBy(Number(target.dataset.step));
  if ("unzoom" in target.dataset) setZoom({ of: null });
});
$("series").addEventListener("click", (event) => choose(dumpAt(event.target, panel.dumps, event.offsetX)));
$("series").addEventListener("pointermove", ({ target, offsetX }) => {
  const { core, min, mean, max } = dumpAt(target, panel.dumps, offsetX);
  target.title = `${core}: min ${short(min)}, mean ${short(mean)}, max ${short(max)}`;
});
$("series").addEventListener("keydown", (event) => {
  const by = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (by && !event.altKey) stepBy(by);
});
