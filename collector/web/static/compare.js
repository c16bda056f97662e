// The answer of `ascdump diff`: the first difference, a map of each desc's tiles, and one tile as A, B and A − B.

import { drawAgainst, isGolden } from "./against.js";
import { STATES, drawBoard, nameCell, nextFault } from "./board.js";
import { $, h, show } from "./dom.js";
import { compact, sentence, visible, whole } from "./format.js";
import { Loader, about, get } from "./request.js";
import { scaleOf } from "./scale.js";
import { go, link, view } from "./view.js";
import { Viewer, zoomQuery } from "./viewer.js";

const SIDES = { a: "A", b: "B", difference: "A − B" };

const redraw = () => view.tab === "compare" && draw();
const [results, tiles] = [new Loader("api/compare", redraw), new Loader("api/compare/tile", redraw)];
const viewer = new Viewer($("sides"));
let run, fleet, panel, board, layout;
let cell = null;
let clicks = 0;

const terms = () => about(run, "core", "launch", "against", "scope", "only", "rtol", "atol");
const code = (text) => h("code", null, text);

export function drawCompare(...known) {
  [panel, run, fleet] = known;
  draw();
}

function draw() {
  const hasChoice = drawAgainst($("against"), run, fleet, { label: "Against", golden: true });
  const options = [{ desc: "", title: "all" }, ...panel.descs];
  show(
    $("only"),
    options.map(({ desc, title }) => h("option", { value: desc }, visible(title))),
  );
  if ($("only").value !== view.only) $("only").value = view.only;
  $("terms").hidden = !view.against;
  const result = view.against ? results.about({ ...terms(), of: run.reading }) : null;
  $("compared").hidden = !result?.descs;
  $("no-comparison").hidden = Boolean(result?.descs);
  show($("outdated"), result?.descs && result.records !== run.all_records && "The job has written more since.");
  if (!result?.descs) return show($("no-comparison"), emptiness(result, hasChoice));
  board =
    result.descs.find((it) => String(it.desc) === view.desc) ?? result.descs.find((it) => it.desc === result.desc);
  const first = link("a", { desc: String(result.desc), tile: "" }, null, visible(result.headline));
  show($("verdict"), h(`h3.verdict.${result.equal ? "good" : "bad"}`, null, result.equal ? "✓ " : "✕ ", first));
  show(
    $("compare-warnings"),
    result.warnings.map((text) => h("p.warning", null, sentence(visible(text)))),
  );
  show($("compared-descs"), result.descs.map(entry));
  const which = { ...terms(), desc: board.desc, tile: view.tile || board.first };
  const tile = tiles.about(which, { ...zoomQuery(), of: result.made });
  if (tile) cell = tile.cell ?? null;
  drawMap(tile);
  drawTile(tile, which);
}

function emptiness(result, hasChoice) {
  if (result) return h("p.warning", null, sentence(visible(result.error)));
  if (view.against) return h("p", null, "Comparing…");
  return [
    h(
      "p",
      null,
      hasChoice
        ? "Choose a run that is known to be right, or golden data."
        : "There is nothing to compare this run with.",
    ),
    h(
      "p",
      null,
      "For golden data, start with ",
      code("ascdump web --golden y.npy"),
      ". For two folders, ",
      code("ascdump web GOOD BAD"),
      ".",
    ),
  ];
}

function entry(it) {
  const state = it.different
    ? h("span.badge.assert", null, `✕ ${compact(it.different)}`)
    : h("span.badge.good", null, "✓");
  return link(
    "a",
    { desc: String(it.desc), tile: "" },
    { "aria-current": it === board && "true" },
    h("span.name", null, h("span", null, visible(it.title)), state),
    h("span.about", null, `${whole(it.compared)} compared`),
  );
}

function drawMap(tile) {
  const count = (state) => board[state] > 0 && h("span", null, h(`i.tile.${state}`), `${whole(board[state])} ${state}`);
  const unplaced = board.unplaced > 0 && `; ${whole(board.unplaced)} with no place in it`;
  show(
    $("board-title"),
    h("span.faint", null, visible(board.about), unplaced),
    h(
      "span.key.end",
      null,
      ["right", "wrong", "missing"].map(count),
      board.cells.includes(" ") && h("span", null, h("i.tile"), "not dumped"),
    ),
  );
  layout = drawBoard($("board"), board, tile?.cell ?? null);
}

function drawTile(tile, which) {
  const step = (by, text, name) => h("button", { "data-step": by, "aria-label": name, title: name }, text);
  const { rtol, atol } = tile?.tolerance ?? {};
  show(
    $("tile-title"),
    board.different > 0 && h("div.segments", null, step(-1, "‹", "Previous bad tile"), step(1, "›", "Next bad tile")),
    !tile?.grids && h("span.faint", null, tile ? sentence(visible(tile.error)) : "Loading…"),
    tile?.grids && [
      h("h3", null, tile.title),
      h(`span.badge.${{ right: "good", wrong: "assert", missing: "loss" }[tile.state]}`, null, tile.state),
      tile.grids.difference && h("span.faint", null, rtol || atol ? `rtol ${rtol}, atol ${atol}` : "exact"),
    ],
  );
  show(
    $("tile-details"),
    tile?.details?.map(([topic, text]) =>
      h("div", { "data-topic": topic }, h("dt", null, topic), h("dd", null, visible(text))),
    ),
  );
  const sides = Object.keys(SIDES).filter((side) => tile?.grids?.[side]);
  $("sides").hidden = !sides.length;
  if (!sides.length) return;
  const { a, b, difference } = tile.histograms;
  const sheets = sides.map((side) => ({
    name: SIDES[side],
    caption: side === "b" && isGolden() ? "golden" : tile.cores[side],
    grid: tile.grids[side],
    scale: side === "difference" ? scaleOf([difference], true) : scaleOf([a, b]),
  }));
  const hasWrong = tile.grids.difference && tile.details.length > 0;
  const marks = hasWrong && { name: "wrong value", next: (from) => get("api/compare/mark", { ...which, ...from }) };
  viewer.show({ names: { desc: String(tile.desc), tile: tile.tile }, sheets, axes: tile.axes, marks });
}

/** A cell is only a place on this map. The link is to the record that is there. */
async function open(at) {
  if (at === null || (board.cells[at] ?? " ") === " ") return;
  const [own, { desc }, before] = [++clicks, board, JSON.stringify(terms())];
  cell = at;
  const found = await get("api/compare/tile", { ...terms(), desc, cell: at, row: 0, rows: 1, columns: 1 }).catch(
    () => null,
  );
  const isWanted = own === clicks && board.desc === desc && before === JSON.stringify(terms());
  if (found && isWanted) go({ desc: String(desc), tile: found.tile }, { replace: true });
}

$("again").addEventListener("click", () => draw(results.forget()));
$("tile-title").addEventListener(
  "click",
  ({ target }) => target.dataset.step && open(nextFault(board, cell ?? -1, Number(target.dataset.step))),
);
$("board").addEventListener("click", ({ offsetX, offsetY }) => open(layout.cellAt(offsetX, offsetY)));
$("board").addEventListener("pointermove", ({ target, offsetX, offsetY }) => {
  const at = layout.cellAt(offsetX, offsetY);
  target.title = at === null ? "" : `${nameCell(board, at)}: ${STATES[board.cells[at]]}`;
});
$("board").addEventListener("keydown", (event) => {
  const by = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -layout.columns, ArrowDown: layout.columns }[event.key];
  const towards = { n: 1, N: -1 }[event.key];
  if (event.altKey || event.ctrlKey || event.metaKey || !(by || towards)) return;
  event.preventDefault();
  let next = towards ? nextFault(board, cell ?? -1, towards) : (cell ?? 0) + by;
  while (by && board.cells[next] === " ") next += by;
  open(next);
});
