// What can stand out, the gravest first. Every colour comes with a sign.

import { h } from "./dom.js";

export const MARKS = {
  assert: { sign: "✕", name: "assert" },
  nan: { sign: "◆", name: "NaN / Inf" },
  loss: { sign: "▲", name: "loss" },
  odd: { sign: "?", name: "odd one out" },
  slow: { sign: "◔", name: "slow" },
};

export const badge = (mark, text = "") =>
  h(`span.badge.${mark}`, { title: MARKS[mark].name }, `${MARKS[mark].sign} ${text}`.trim());
