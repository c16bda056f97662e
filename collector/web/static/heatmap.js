// One tensor's heat map and histogram. NaN and Inf have colours that the scale lacks, and signs where there is room.

import { box, colour, label, prepare, share } from "./canvas.js";
import { $, h, show } from "./dom.js";
import { short, whole } from "./format.js";

const VIRIDIS = [
  [68, 1, 84],
  [65, 68, 135],
  [42, 120, 142],
  [34, 168, 132],
  [122, 209, 81],
  [253, 231, 37],
];
const DIVERGING = [
  [33, 102, 172],
  [146, 197, 222],
  [247, 247, 247],
  [253, 184, 99],
  [179, 88, 6],
];
const MARKS = [null, ["NaN", "✕", [255, 45, 140]], ["+Inf", "+", [0, 0, 0]], ["−Inf", "−", [0, 0, 0]]];
const [LEFT, TOP, LARGEST_CELL] = [40, 16, 36];

const canvas = $("heat");
let tensor, cell, onZoom;
let cursor = null;

const rgb = (channels) => `rgb(${channels.map(Math.round)})`;

/** Values of both signs get a scale with zero in its middle. */
function scaleOf({ low, high } = { low: 0, high: 0 }) {
  const reach = Math.max(-low, high);
  const [stops, from, to] = low < 0 && high > 0 ? [DIVERGING, -reach, reach] : [VIRIDIS, low, high];
  const of = (value) => {
    const place = Math.max(0, Math.min(1, share(value, from, to))) * (stops.length - 1);
    const index = Math.min(Math.floor(place), stops.length - 2);
    return stops[index].map((channel, at) => channel + (stops[index + 1][at] - channel) * (place - index));
  };
  return { stops, from, to, of };
}

export function drawPicture(shown, zoom) {
  if (shown !== tensor) cursor = null;
  [tensor, onZoom] = [shown, zoom];
  const scale = scaleOf(tensor.histogram ?? undefined);
  const signs = MARKS.filter((mark, code) => mark && tensor.grid.marks.includes(code));
  const ramp = h("i.ramp", { style: `background: linear-gradient(to right, ${scale.stops.map(rgb)});` });
  show(
    $("scale"),
    signs.map(([name, sign, channels]) =>
      h("span", null, h("i.sign", { style: `background: ${rgb(channels)};` }, sign), name),
    ),
    tensor.histogram && h("span", null, short(scale.from, 3), ramp, short(scale.to, 3)),
  );
  drawHeat();
  drawHistogram(tensor.histogram, scale);
}

function drawHeat() {
  const { rows, columns, step, corner, marks } = tensor.grid;
  const room = Math.max(160, $("tensors").clientHeight - 250);
  const across = Math.min(LARGEST_CELL * 2, (canvas.clientWidth - LEFT - 2) / columns);
  cell = { width: across, height: Math.min(LARGEST_CELL, Math.max(1.5 * across, 8), room / rows) };
  canvas.style.height = `${Math.ceil(TOP + rows * cell.height + 2)}px`;
  const { pen } = prepare(canvas);
  pen.imageSmoothingEnabled = false;
  pen.drawImage((tensor.image ??= imageOf(tensor)), LEFT, TOP, columns * cell.width, rows * cell.height);

  const every = (size, space) => 2 ** Math.max(0, Math.ceil(Math.log2(space / size)));
  for (let row = 0; row < rows; row += every(cell.height, 16)) {
    const first = (corner[0] + row * step[0]) * (tensor.grid.shape.length > 1 ? 1 : tensor.grid.width);
    label(pen, String(first), LEFT - 6, TOP + (row + 0.5) * cell.height, "right");
  }
  for (let column = 0; column < columns; column += every(cell.width, 44)) {
    label(pen, String(corner[1] + column * step[1]), LEFT + (column + 0.5) * cell.width, 7, "center");
  }
  if (cell.width >= 56 && cell.height >= 16) writeValues(pen);
  const tiny = Math.min(cell.width, cell.height) < 9;
  const few = marks.filter(Boolean).length <= 64;
  marks.forEach((mark, index) => {
    if (!mark) return;
    const [x, y] = [
      LEFT + ((index % columns) + 0.5) * cell.width,
      TOP + (Math.floor(index / columns) + 0.5) * cell.height,
    ];
    if (tiny && !few) return;
    if (tiny) Object.assign(pen, { fillStyle: rgb(MARKS[mark][2]) }).fillRect(x - 6, y - 6, 12, 12);
    Object.assign(pen, { fillStyle: "white", textAlign: "center" }).fillText(MARKS[mark][1], x, y + 0.5);
  });
  if (cursor) outline(pen, ...cursor);
  show($("value"), cursor ? reading(...cursor) : hint());
}

function writeValues(pen) {
  const { columns, values, texts } = tensor.grid;
  const scale = scaleOf(tensor.histogram ?? undefined);
  pen.textAlign = "center";
  values.forEach((value, index) => {
    if (value === null || !texts || tensor.dtype.startsWith("complex")) return;
    const [red, green] = scale.of(value);
    const text = texts[index].length <= 8 ? texts[index] : value.toPrecision(3);
    const [row, column] = [Math.floor(index / columns), index % columns];
    pen.fillStyle = red + 2 * green > 380 ? "black" : "white";
    pen.fillText(text, LEFT + (column + 0.5) * cell.width, TOP + (row + 0.5) * cell.height);
  });
}

function outline(pen, row, column) {
  const [width, height] = [Math.max(cell.width, 10), Math.max(cell.height, 10)];
  const [x, y] = [LEFT + (column + 0.5) * cell.width - width / 2, TOP + (row + 0.5) * cell.height - height / 2];
  for (const [lineWidth, strokeStyle] of [
    [3, "black"],
    [1.5, "white"],
  ]) {
    Object.assign(pen, { lineWidth, strokeStyle }).strokeRect(x, y, width, height);
  }
}

function imageOf({ grid: { rows, columns, values, marks }, histogram }) {
  const scale = scaleOf(histogram ?? undefined);
  const pixels = new ImageData(columns, rows);
  values.forEach((value, index) => {
    if (marks[index] || value !== null)
      pixels.data.set([...(MARKS[marks[index]]?.[2] ?? scale.of(value)), 255], index * 4);
  });
  const image = new OffscreenCanvas(columns, rows);
  image.getContext("2d").putImageData(pixels, 0, 0);
  return image;
}

function hint() {
  const { texts, step } = tensor.grid;
  return h(
    "span.hint",
    null,
    texts ? "Point at a value" : `A cell is the extreme of ${step.join(" × ")} values. Click to zoom.`,
  );
}

function reading(row, column) {
  const { columns, corner, step, shape, size, width, texts, values, marks } = tensor.grid;
  let flat = (corner[0] + row * step[0]) * width + corner[1] + column * step[1];
  if (flat >= size) return hint();
  const index = [];
  for (let axis = shape.length - 1; axis >= 0; axis--) {
    index.unshift(`${tensor.axes ? `${tensor.axes[axis]}=` : ""}${flat % shape[axis]}`);
    flat = Math.floor(flat / shape[axis]);
  }
  const at = row * columns + column;
  if (texts) return [`[${index.join(", ")}] = `, h("strong", null, texts[at])];
  return [
    `${step.join(" × ")} values from [${index.join(", ")}] reach `,
    h("strong", null, MARKS[marks[at]]?.[0] ?? short(values[at])),
  ];
}

function drawHistogram(histogram, scale) {
  const { pen, width, height } = prepare($("histogram"));
  if (!histogram) return label(pen, "No finite values", width / 2, height / 2, "center");
  const { low, high, counts } = histogram;
  const [most, step, floor] = [Math.max(...counts), width / counts.length, height - 18];
  pen.strokeStyle = colour("edge");
  counts.forEach((count, index) => {
    if (!count) return;
    const [size, along] = [Math.max(2, (count / most) * (floor - 16)), (index + 0.5) / counts.length];
    pen.fillStyle = rgb(scale.of(low * (1 - along) + high * along));
    pen.strokeRect(index * step + 0.5, floor - size, step - 1, size);
    pen.fillRect(index * step + 0.5, floor - size, step - 1, size);
  });
  box(pen, "edge", 0, floor, width, 1);
  label(pen, `Histogram, tallest bar ${whole(most)}`, 0, 7);
  label(pen, short(low, 3), 0, height - 7);
  label(pen, short(high, 3), width, height - 7, "right");
}

function point(row, column) {
  const { rows, columns } = tensor.grid;
  cursor = row >= 0 && row < rows && column >= 0 && column < columns ? [row, column] : null;
  drawHeat();
}

function zoom() {
  const { texts, step } = tensor.grid;
  if (cursor && !texts)
    onZoom({ row: Math.max(0, cursor[0] * step[0] - 8), column: Math.max(0, cursor[1] * step[1] - 16) });
}

canvas.addEventListener("pointermove", ({ offsetX, offsetY }) =>
  point(Math.floor((offsetY - TOP) / cell.height), Math.floor((offsetX - LEFT) / cell.width)),
);
canvas.addEventListener("pointerleave", () => point(-1, -1));
canvas.addEventListener("click", zoom);
canvas.addEventListener("keydown", (event) => {
  const move = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] }[event.key];
  if (event.key === "Enter") zoom();
  if (!move || event.altKey) return;
  event.preventDefault();
  const sizes = [tensor.grid.rows, tensor.grid.columns];
  point(...(cursor?.map((at, axis) => Math.max(0, Math.min(sizes[axis] - 1, at + move[axis]))) ?? [0, 0]));
});
