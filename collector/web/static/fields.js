// The fields that stand for keys of the view. One takes effect on Enter or on leaving it, so nothing moves meanwhile.

import { $, show } from "./dom.js";
import { sentence, visible } from "./format.js";
import { go, view } from "./view.js";

const fields = [...document.querySelectorAll("[data-sets]")];
let launches = null;

export function startFields() {
  for (const field of fields) {
    const key = field.dataset.sets;
    const apply = () => field.value.trim() !== view[key] && go({ [key]: field.value.trim() });
    if (key === "search")
      field.addEventListener("input", () => go({ search: field.value }, { replace: view.search !== "" }));
    else for (const event of ["change", "search"]) field.addEventListener(event, apply);
  }
  addEventListener("keydown", (event) => {
    if (event.key !== "Escape" || !event.target.matches("input, select")) return;
    event.preventDefault(); // or the browser would empty it
    const key = event.target.dataset.sets;
    if (key) event.target.value = view[key];
    event.target.blur();
  });
  $("launches").addEventListener("click", ({ target }) => {
    const by = Number(target.dataset.step);
    if (!by) return;
    const [first, last] = launches;
    const next = view.launch === "" ? (by > 0 ? first : last) : Number(view.launch) + by;
    go({ launch: next < first || next > last ? "" : String(next) });
  });
}

export function drawFields(run, refused) {
  for (const field of fields) {
    const value = view[field.dataset.sets];
    if (field.shown !== value && field.value !== value) field.value = value;
    field.shown = value;
  }
  launches = run.launches ?? [0, 0];
  $("launches").hidden = !run.launches && view.launch === "";
  $("launch").placeholder = launches[0] < launches[1] ? `all, ${launches.join("-")}` : "all";
  $("core").setAttribute("aria-invalid", Boolean(refused.core));
  show($("core-error"), refused.core && `Not applied. ${sentence(visible(refused.core))}`);
}
