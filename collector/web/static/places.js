// From the names in answers, such as `rank 13 device 0 aiv 5`, to the keys of a view.

const NAME = /^(?:rank (\d+) ?)?(?:device (\d+) ?)?(.*)$/s;

/** Without the device, if it is the one that the heading names. */
export const plainName = (name, run) => name.replace(`device ${run.device} `, "");

/** The filter for a writer that is named as in `aiv 17` or `aiv block 1`. */
export const coreFilter = (name) => /^(\w+ )?(block )?\d+/.exec(NAME.exec(name)[3])?.[0].replaceAll(" ", ":") ?? "";

/** The run and core that a name means, seen from the run that is shown. */
export function placeOf(name, run) {
  const [, rank, device] = NAME.exec(name);
  const id = (rank !== undefined && run.ranks.find((it) => it.id && String(it.rank) === rank)?.id) || run.id;
  return { run: device === undefined ? id : `${id.replace(/@\d+$/, "")}@${device}`, core: coreFilter(name) };
}

/** The view of one record. Writers that are no cores share one count, so `n` alone names theirs. */
export function recordView({ kind, core, n }, tab = ["tensor", "nan", "inf"].includes(kind) ? "tensors" : "log") {
  const own = /^(aic|aiv|simt|aicpu) \d+$/.test(NAME.exec(core)[3]) ? `${coreFilter(core)}:` : "";
  const record = (n ?? null) === null ? "" : `${own}${n}`;
  return tab === "tensors" ? { tab, desc: "", record } : { tab, kind: "", search: "", line: record };
}
