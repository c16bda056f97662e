// From values to colours. NaN and Inf have colours that the scales lack, and signs.

import { box, colour, label, prepare, share } from "./canvas.js";
import { h } from "./dom.js";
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
/** By the server's codes. */
export const SPECIALS = [
  null,
  { name: "NaN", sign: "✕", channels: [255, 45, 140] },
  { name: "+Inf", sign: "+", channels: [0, 0, 0] },
  { name: "−Inf", sign: "−", channels: [72, 78, 90] },
];

export const rgb = (channels) => `rgb(${channels.map(Math.round)})`;

/** One scale for all these histograms. Values of both signs, or `centred` ones, get zero in its middle. */
export function scaleOf(histograms, centred = false) {
  const known = histograms.filter(Boolean);
  const [low, high] = known.length
    ? [Math.min(...known.map((it) => it.low)), Math.max(...known.map((it) => it.high))]
    : [0, 0];
  const reach = Math.max(-low, high);
  const [stops, from, to] = centred || (low < 0 && high > 0) ? [DIVERGING, -reach, reach] : [VIRIDIS, low, high];
  const of = (value) => {
    const place = Math.max(0, Math.min(1, share(value, from, to))) * (stops.length - 1);
    const index = Math.min(Math.floor(place), stops.length - 2);
    return stops[index].map((channel, at) => channel + (stops[index + 1][at] - channel) * (place - index));
  };
  return { stops, from, to, of, isEmpty: !known.length };
}

export function key(scale, grid) {
  const ramp = h("i.ramp", { style: `background: linear-gradient(to right, ${scale.stops.map(rgb)});` });
  return [
    SPECIALS.filter((it, code) => it && grid.marks.includes(code)).map(({ name, sign, channels }) =>
      h("span", null, h("i.sign", { style: `background: ${rgb(channels)};` }, sign), name),
    ),
    !scale.isEmpty && h("span", null, short(scale.from, 3), ramp, short(scale.to, 3)),
  ];
}

export function drawHistogram(canvas, histogram, scale) {
  const { pen, width, height } = prepare(canvas);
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
