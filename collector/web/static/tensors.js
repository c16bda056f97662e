// The tensors view: the descs, one desc's dumps in order, and one dump in full.

import { $, h, show } from "./dom.js";
import { compact, counted, sentence, short, visible, whole } from "./format.js";
import { badge } from "./marks.js";
import { Loader, about, get } from "./request.js";
import { drawHistogram, scaleOf } from "./scale.js";
import { drawSeries, dumpAt } from "./series.js";
import { go, link, view, withQuery } from "./view.js";
import { Viewer, zoomQuery } from "./viewer.js";

const DOUBT = "This record is doubtful: its file cannot tell it from the runtime's copy of another.";

const viewer = new Viewer($("heat"));
const pictures = new Loader("api/tensor", () => view.tab === "tensors" && drawDump());
const places = new Loader("api/tensor/place", () => view.tab === "tensors" && drawDump());
const numbered = new Loader("api/tensor/record", () => view.tab === "tensors" && drawDump());
let panel, run;
// While following: which series it is, the dump of it that is on screen, and the one that is being fetched.
let followed = {};

export function drawTensors(latest, ofRun) {
  [panel, run] = [latest, ofRun];
  const { descs, dumps, desc, partial, unlisted, start, total } = panel;
  const isEmpty = !descs.length && !view.record && !view.tensor;
  $("descs").hidden = $("tensor-view").hidden = isEmpty;
  $("no-tensors").hidden = !isEmpty;
  show(
    $("descs"),
    descs.map(entry),
    unlisted > 0 && h("p.note", null, `${counted(unlisted, "dump")} of further descs`),
  );
  const none = `No tensors ${view.core || view.launch ? "match these filters" : "so far"}. A kernel writes one with `;
  show($("no-tensors"), h("p", null, none, h("code", null, "DumpTensor"), "."));
  if (isEmpty) return;
  const key = h("span.key.end", null, h("i.band"), "min to max", h("i.mean"), "mean", h("b", null, "◆"), "NaN / Inf");
  const some = dumps.length < total ? `${whole(start + 1)} to ${whole(start + dumps.length)} of ` : "";
  const extent = `${some}${partial ? "the latest " : ""}${counted(total, "dump")}, in the order collected`;
  const title = descs.find((it) => it.desc === desc)?.title;
  show(
    $("series-title"),
    title && h("h3", null, visible(title)),
    h("span.faint", null, extent, panel.with_padding && ", any padding included"),
    key,
  );
  drawDump();
}

function entry(it) {
  return link(
    "a",
    { desc: String(it.desc), record: "", tensor: "" },
    { "data-key": it.desc, "aria-current": it.desc === panel.desc && "true" },
    h("span.name", null, h("span", null, visible(it.title)), it.nonfinite > 0 && badge("nan", compact(it.nonfinite))),
    h("span.about", null, `${visible(it.forms.join(", "))} × ${compact(it.dumps)}`),
  );
}

/** An old link gives way to one that names the record, if that is certain. */
function fromNumber() {
  const { record, error } = numbered.about(about(run, "desc", "tensor"), { of: run.reading }) ?? {};
  if (record) queueMicrotask(() => view.tensor && go({ record }, { replace: true }));
  return error ? { error: `this old link's tensor ${view.tensor} cannot be identified: ${error}. Choose a dump above` } : null;
}

/** The dump to show, if it is here. A newer one that is followed replaces the last only when whole, and when unwatched. */
function current() {
  const series = JSON.stringify([run.id, view.core, view.launch, panel.desc]);
  if (followed.series !== series) followed = { series };
  // The panel may still be that of the desc before.
  if (!view.record && (panel.asked.record || String(panel.asked.desc ?? "") !== view.desc)) return null;
  const follows = !view.record && panel.is_latest;
  const held = follows && viewer.isInUse && followed.shown;
  const record = view.record || (held ? held.record : (follows && followed.coming) || panel.record);
  const answer = pictures.about({ run: run.id, record }, { ...zoomQuery(), of: run.reading });
  const standIn = follows || record === followed.shown?.record ? followed.shown : null;
  Object.assign(followed, { coming: follows && !answer && record, shown: answer?.record ? answer : standIn });
  return answer ?? standIn;
}

function drawDump() {
  const tensor = view.tensor && !view.record ? fromNumber() : current();
  const at = panel.dumps.findIndex((it) => it.record === (tensor?.record ?? view.record));
  drawSeries($("series"), panel.dumps, at);
  const range = { min: 1, max: panel.total, now: panel.start + at + 1 };
  for (const [name, value] of Object.entries(range)) $("series").setAttribute(`aria-value${name}`, value);
  const names = tensor?.record && { run: tensor.run, record: tensor.record };
  const isFollowing = !view.record && panel.is_latest && run.writing;
  // Numbering a dump takes all those before it, which is too much to do for each that flits by.
  const place = (names && !isFollowing && places.about(names, { of: run.reading })) || {};
  show(
    $("tensor-title"),
    steps(),
    names ? title(tensor, place, isFollowing) : h("span.faint", null, !tensor && "Loading…"),
  );
  const notes = [tensor?.error, ...(tensor?.caveats ?? []), ...(place.warnings ?? [])].filter(Boolean).map(sentence);
  const warnings = [tensor?.warning, tensor?.doubtful && DOUBT, ...notes].filter(Boolean);
  show(
    $("tensor-warning"),
    warnings.map((text) => h("p.warning", null, visible(text))),
  );
  show($("stats"), tensor?.stats && figures(tensor.stats));
  $("picture").classList.toggle("bare", !tensor?.grid);
  if (!tensor?.grid) return;
  const scale = scaleOf([tensor.histogram]);
  const marks = tensor.marked && { name: tensor.marked, next: (from) => get("api/tensor/mark", { ...names, ...from }) };
  viewer.show({ names, sheets: [{ grid: tensor.grid, scale }], axes: tensor.axes, marks });
  drawHistogram($("histogram"), tensor.histogram, scale);
}

function steps() {
  const step = (by, text, name) => h("button", { "data-step": by, "aria-label": name, title: name }, text);
  return h("div.segments", null, step(-1, "‹", "Previous dump"), step(1, "›", "Next dump"));
}

function title(tensor, { occurrence }, isFollowing) {
  const { grid, core, record } = tensor;
  const told = {
    block: core.includes("block") ? null : tensor.block_idx,
    launch: tensor.launch,
    occurrence,
    n: tensor.n,
  };
  const numbers = Object.entries(told)
    .filter(([, it]) => (it ?? null) !== null)
    .map((pair) => pair.join(" "));
  const form = `${tensor.dtype} [${(grid?.shape ?? tensor.shape ?? [tensor.count]).join(", ")}]`;
  const memory = [tensor.position, tensor.addr].filter(Boolean).join(" at ");
  const following = viewer.isInUse ? "Held while you look" : "Following the latest";
  return [
    h("h3", null, visible([tensor.title, core, tensor.op].filter(Boolean).join(" · "))),
    h("span", null, numbers.join(" · ")),
    h(
      "span.faint",
      null,
      visible([form + (tensor.layout ? ` from ${tensor.layout}` : ""), memory].filter(Boolean).join(" · ")),
    ),
    h("span.end"),
    isFollowing &&
      h("button.live", { "data-go": JSON.stringify({ record }), title: "Click to stay on this dump" }, following),
    Boolean(view.record) &&
      panel.can_follow &&
      run.writing &&
      link("a", { desc: String(tensor.desc), record: "" }, null, "Follow the latest"),
    tensor.has_bytes &&
      h("a.button", { href: withQuery("api/tensor.npy", { run: tensor.run, record }), download: "" }, "Download .npy"),
  ];
}

function figures(stats) {
  const counts = Object.entries({ NaN: stats.nan, Inf: stats.inf, zero: stats.zero }).map(([name, count]) => [
    name,
    whole(count),
  ]);
  const all = [...["min", "max", "mean"].map((name) => [name, short(stats[name], 7)]), ...counts];
  return all.map(([name, value]) => h("div", null, h("dt", null, name), h("dd", null, value)));
}

const choose = (dump) => dump && go({ desc: String(panel.desc), record: dump.record }, { replace: true });

function stepBy(by) {
  const at = panel.dumps.findIndex((it) => it.record === (view.record || followed.shown?.record));
  choose(panel.dumps[at < 0 ? 0 : at + by]);
}

$("tensor-title").addEventListener("click", ({ target }) => target.dataset.step && stepBy(Number(target.dataset.step)));
for (const name of ["pointerenter", "pointerleave"]) $("heat").addEventListener(name, drawDump);
$("series").addEventListener("click", (event) => choose(dumpAt(event.target, panel.dumps, event.offsetX)));
$("series").addEventListener("pointermove", ({ target, offsetX }) => {
  const dump = dumpAt(target, panel.dumps, offsetX);
  target.title = dump ? `${dump.core}: min ${short(dump.min)}, mean ${short(dump.mean)}, max ${short(dump.max)}` : "";
});
$("series").addEventListener("keydown", (event) => {
  const by = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  const far = { PageUp: 0, PageDown: -1 }[event.key];
  if (event.altKey || (!by && far === undefined)) return;
  event.preventDefault();
  if (by) stepBy(by);
  else choose(panel.dumps.at(far));
});
