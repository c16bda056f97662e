// A desc's statistics over its occurrences: a band from min to max, the mean, and a diamond for NaN or Inf.

import { box, colour, label, prepare, share } from "./canvas.js";
import { short } from "./format.js";

const [LEFT, RIGHT, TOP, BOTTOM] = [68, 10, 18, 6];

const isOdd = (dump) => dump.state === "finding";

export function dumpAt(canvas, dumps, x) {
  const index = Math.floor(((x - LEFT) / (canvas.clientWidth - LEFT - RIGHT)) * dumps.length);
  const reach = Math.floor((6 * dumps.length) / canvas.clientWidth); // a diamond is wider than its dump
  const near = dumps.slice(Math.max(0, index - reach), Math.max(0, index + reach + 1));
  return near.find(isOdd) ?? dumps[Math.max(0, Math.min(dumps.length - 1, index))];
}

export function drawSeries(canvas, dumps, at) {
  const { pen, width, height } = prepare(canvas);
  const finite = dumps.filter((dump) => dump.min !== undefined);
  const [low, high] = [Math.min(...finite.map((it) => it.min)), Math.max(...finite.map((it) => it.max))];
  const step = (width - LEFT - RIGHT) / dumps.length;
  const x = (index) => LEFT + (index + 0.5) * step;
  const y = (value) => height - BOTTOM - share(Number(value), low, high) * (height - TOP - BOTTOM);

  for (const value of new Set(finite.length ? [low, high] : [])) {
    box(pen, "rule", LEFT, Math.round(y(value)), width - LEFT - RIGHT, 1);
    label(pen, Math.abs(value) < 1e7 ? short(value, 3) : Number(value).toExponential(2), LEFT - 8, y(value), "right");
  }
  const bar = step > 5 ? Math.min(step - 2, 14) : Math.max(step, 1);
  const means = new Path2D();
  dumps.forEach((dump, index) => {
    if (dump.min === undefined) return;
    box(pen, "band", x(index) - bar / 2, y(dump.max), bar, Math.max(1, y(dump.min) - y(dump.max)));
    means.lineTo(x(index), y(dump.mean));
    if (step > 5) box(pen, "accent", x(index) - bar / 2, y(dump.mean) - 1, bar, 2);
  });
  pen.strokeStyle = colour("accent");
  pen.stroke(means);

  if (at >= 0) box(pen, "text", Math.round(x(at)) - 0.5, TOP - 4, 1.5, height - TOP + 4);
  pen.fillStyle = colour("nan");
  pen.textAlign = "center";
  pen.font = pen.font.replace("11px", "13px");
  dumps.forEach((dump, index) => isOdd(dump) && pen.fillText("◆", x(index), 7));
}
