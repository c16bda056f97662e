// The map of one desc's tiles: right, wrong and missing. However many there are, a wrong one stays in sight.

import { box, colour, label, outline, prepare } from "./canvas.js";

export const STATES = { ".": "right", X: "wrong", "?": "missing", " ": "not dumped" };
const COLOURS = { " ": "inset", ".": "right", "?": "loss", X: "assert" };
const [TOP, LARGEST_CELL, LEAST_FAULT, REACH] = [2, 26, 4, 5];

const isFault = (sign) => sign === "X" || sign === "?";
const unravel = (flat, sizes) =>
  sizes.reduceRight(([rest, ...index], size) => [Math.floor(rest / size), rest % size, ...index], [flat]).slice(1);

/** A cell's place in words: its first element in the array, or its block and occurrence. */
export function nameCell({ starts, view, shape, blocks, first_occurrence: first }, cell) {
  if (blocks) return `${blocks[cell % blocks.length]}, occurrence ${first + Math.floor(cell / blocks.length)}`;
  const corner = unravel(
    cell,
    starts.map((it) => it.length),
  ).map((at, axis) => starts[axis][at]);
  return `[${unravel(
    corner.reduce((sum, at, axis) => sum * view[axis] + at, 0),
    shape,
  ).join(", ")}]`;
}

/** Returns the number of columns, and `cellAt`, which takes a point. */
export function drawBoard(canvas, board, chosen) {
  const { cells } = board;
  const { pen, width, height } = prepare(canvas);
  const nameRow = (cell) =>
    board.blocks ? String(board.first_occurrence + Math.floor(cell / board.width)) : nameCell(board, cell);
  const left = cells ? Math.ceil(pen.measureText(nameRow(cells.length - 1)).width) + 12 : 0;
  const room = { width: width - left - 2, height: height - TOP - 2 };
  // An array that is cut along one axis only is folded to fit.
  const folded = 2 ** Math.round(Math.log2(Math.sqrt((cells.length * room.width) / room.height)));
  const columns = board.width ?? Math.max(1, Math.min(cells.length, Math.max(folded, 16)));
  const rows = Math.ceil(cells.length / columns);
  const [across, down] = [room.width / columns, room.height / rows].map((it) => Math.min(it, LARGEST_CELL));
  const gap = Math.min(across, down) >= 5 ? 1 : 0;
  const centre = (cell) => [left + ((cell % columns) + 0.5) * across, TOP + (Math.floor(cell / columns) + 0.5) * down];
  const where = (sign) =>
    (board[`cells ${sign}`] ??= [...cells.matchAll(new RegExp(`[${sign}]+`, "g"))].map((it) => [
      it.index,
      it[0].length,
    ]));

  for (const [sign, name] of Object.entries(COLOURS)) {
    const least = isFault(sign) ? LEAST_FAULT : 0;
    for (let [cell, count] of where(sign)) {
      while (count > 0) {
        const length = gap ? 1 : Math.min(count, columns - (cell % columns));
        const [[x, y], tall] = [centre(cell), Math.max(down - gap, least)];
        box(pen, name, x - across / 2, y - Math.max(down, least) / 2, Math.max(length * across - gap, least), tall);
        if (least && Math.min(across, down) >= 11) {
          Object.assign(pen, { fillStyle: colour("on-colour"), textAlign: "center" }).fillText(
            sign === "X" ? "✕" : "?",
            x - 0.5,
            y,
          );
        }
        [cell, count] = [cell + length, count - length];
      }
    }
  }
  for (let row = 0; row < rows; row += 2 ** Math.max(0, Math.ceil(Math.log2(14 / down)))) {
    label(pen, nameRow(row * columns), left - 6, Math.max(6, Math.min(centre(row * columns)[1], height - 6)), "right");
  }
  if (chosen !== null) outline(pen, centre(chosen)[0] - gap / 2, centre(chosen)[1] - gap / 2, across, down);

  function cellAt(x, y) {
    const [column, row] = [Math.floor((x - left) / across), Math.floor((y - TOP) / down)];
    const cell =
      column >= 0 && column < columns && row >= 0 && row * columns + column < cells.length
        ? row * columns + column
        : null;
    if (gap || isFault(cells[cell])) return cell;
    const near = [...where("X"), ...where("?")].find(
      ([at]) => Math.hypot(centre(at)[0] - x, centre(at)[1] - y) <= REACH,
    );
    return near?.[0] ?? cell;
  }
  return { columns, cellAt };
}

/** The next wrong or missing cell, round and round. */
export function nextFault({ cells }, from, by) {
  for (let step = 1; step <= cells.length; step++) {
    const cell = (((from + step * by) % cells.length) + cells.length) % cells.length;
    if (isFault(cells[cell])) return cell;
  }
  return null;
}
