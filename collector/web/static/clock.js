// What Timing and Timeline share: the rate of the cycle counter, which the data does not give, and which stamps count.

import { h } from "./dom.js";
import { slotsOf } from "./map.js";
import { about } from "./request.js";
import { choices, view, withQuery } from "./view.js";

const CLOCKS = { a2: "A2, A3: 50 MHz", 950: "950: 1 GHz" };
const STAMPS = { "": "Own stamps", "built-in": "Built-in too" };
const CYCLES_PER_US = { a2: 50, 950: 1000 };

const socOf = (run) => (Object.hasOwn(CLOCKS, view.soc) ? view.soc : slotsOf(run) === 108 ? "950" : "a2");
export const cyclesPerUs = (run) => CYCLES_PER_US[socOf(run)];

export function clockBar(run, hasBuiltIn) {
  const trace = withQuery("api/trace.json", { ...about(run, "core", "launch", "stamps"), soc: socOf(run) });
  return [
    h("div.segments", { role: "group", "aria-label": "Clock" }, choices("soc", CLOCKS, socOf(run))),
    view.soc !== socOf(run) && h("span.faint", { title: "The data does not name the chip." }, "a guess"),
    (Boolean(view.stamps) || hasBuiltIn) &&
      h("div.segments", { role: "group", "aria-label": "Stamps" }, choices("stamps", STAMPS)),
    h("a.button.end", { href: trace, download: "", title: "Open it in Perfetto" }, "Download Perfetto trace"),
  ];
}

export const NO_STAMPS = () =>
  h(
    "div.empty",
    null,
    h("p", null, `No two timestamps on one core${view.launch || view.core ? " match these filters" : " so far"}.`),
    h("p", null, "Kernels write them only if built with ", h("code", null, "ASCENDC_TIME_STAMP_ON"), "."),
  );
