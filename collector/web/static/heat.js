// Paints one grid of values as a heat map, with its axes. Places are rows and columns of the whole tensor.

import { label, outline, prepare } from "./canvas.js";
import { SPECIALS, rgb } from "./scale.js";

const [TOP, LARGEST_CELL, MOST_FLAGS] = [16, 40, 64];
/** A cell of this size has room for its value. */
export const LEGIBLE = { width: 58, height: 16 };
const WRONG = { sign: "≠", channels: [208, 34, 45] };

/** Returns how it laid the grid out. */
export function drawHeat(canvas, grid, scale, cursor) {
  const { rows, columns, step, corner } = grid;
  const { pen, width, height } = prepare(canvas);
  const rowName = (row) => String(row * (grid.shape.length > 1 ? 1 : grid.width));
  const left = Math.ceil(pen.measureText(rowName(grid.height - 1)).width) + 12;
  const across = Math.min(LARGEST_CELL * 2, (width - left - 2) / columns);
  const cell = { width: across, height: Math.min(LARGEST_CELL, (height - TOP - 2) / rows) };
  const x = (column) => left + (column + 0.5) * cell.width;
  const y = (row) => TOP + (row + 0.5) * cell.height;
  pen.imageSmoothingEnabled = false;
  pen.drawImage((grid.image ??= imageOf(grid, scale)), left, TOP, columns * cell.width, rows * cell.height);

  const every = (size, space) => 2 ** Math.max(0, Math.ceil(Math.log2(space / size)));
  for (let row = 0; row < rows; row += every(cell.height, 14)) {
    label(pen, rowName(corner[0] + row * step[0]), left - 6, Math.min(y(row), height - 6), "right");
  }
  const room = pen.measureText(String(grid.width)).width + 16;
  for (let column = 0; column < columns && x(column) + room / 2 < width + 8; column += every(cell.width, room)) {
    label(pen, String(corner[1] + column * step[1]), x(column), 7, "center");
  }
  pen.textAlign = "center";
  const centre = (index) => [x(index % columns), y(Math.floor(index / columns))];
  if (grid.texts && cell.width >= LEGIBLE.width - 4 && cell.height >= LEGIBLE.height - 2)
    writeValues(pen, grid, scale, centre);
  drawMarks(pen, grid, cell, centre);
  const at = cursor && cellOf(grid, cursor);
  if (at) outline(pen, x(at[1]), y(at[0]), cell.width, cell.height);
  return { left, top: TOP, cell, width: width - left - 2, height: height - TOP - 2 };
}

/** The row and column of the grid that hold a place, if any does. */
export function cellOf({ corner, extent, step }, place) {
  const within = place.map((at, axis) => at - corner[axis]);
  return within.every((at, axis) => at >= 0 && at < extent[axis])
    ? within.map((at, axis) => Math.floor(at / step[axis]))
    : null;
}

function writeValues(pen, { values, texts, marks }, scale, centre) {
  values.forEach((value, index) => {
    if (value === null || marks[index] || texts[index].endsWith(")") || texts[index].endsWith("j")) return;
    const [red, green] = scale.of(value);
    pen.fillStyle = red + 2 * green > 380 ? "black" : "white";
    pen.fillText(texts[index].length <= 8 ? texts[index] : value.toPrecision(3), ...centre(index));
  });
}

/** Where cells are tiny, a few marks are drawn larger than life. Many are plain enough by their colour. */
function drawMarks(pen, { marks, wrong }, cell, centre) {
  const tiny = Math.min(cell.width, cell.height) < 9;
  const signs = marks.map((mark, index) => SPECIALS[mark] ?? (wrong?.[index] ? WRONG : null));
  if (tiny && signs.filter(Boolean).length > MOST_FLAGS) return;
  signs.forEach((mark, index) => {
    if (!mark) return;
    const [x, y] = centre(index);
    pen.fillStyle = pen.strokeStyle = rgb(mark.channels);
    if (tiny) pen.fillRect(x - 6, y - 6, 12, 12);
    if (tiny || mark !== WRONG) Object.assign(pen, { fillStyle: "white" }).fillText(mark.sign, x, y + 0.5);
    else pen.strokeRect(x - cell.width / 2 + 0.5, y - cell.height / 2 + 0.5, cell.width - 1, cell.height - 1);
  });
}

function imageOf({ rows, columns, values, marks }, scale) {
  const pixels = new ImageData(columns, rows);
  values.forEach((value, index) => {
    if (marks[index] || value !== null)
      pixels.data.set([...(SPECIALS[marks[index]]?.channels ?? scale.of(value)), 255], index * 4);
  });
  const image = new OffscreenCanvas(columns, rows);
  image.getContext("2d").putImageData(pixels, 0, 0);
  return image;
}
