// Values as words. An integer beyond 2^53 arrives as a string, and stays exact.

const UNSAFE = /[\0-\x08\n-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]/g;
const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const GROUPED = new Intl.NumberFormat("en");

/** Spells out controls, and the marks that would reorder a line, as `tail` does. */
export const visible = (text) =>
  text.replace(UNSAFE, (sign) => {
    const code = sign.charCodeAt(0).toString(16);
    return code.length > 2 ? `\\u${code}` : `\\x${code.padStart(2, "0")}`;
  });

export const whole = (value) => GROUPED.format(typeof value === "string" ? BigInt(value) : Math.round(value));
export const compact = (value) => COMPACT.format(value);
export const counted = (count, noun, plural = `${noun}s`) => `${whole(count)} ${count === 1 ? noun : plural}`;
/** It may begin with a file's name, which keeps its case. */
export const sentence = (text) => `${text.replace(/^[a-z](?=[a-z]*[,:]? )/, (first) => first.toUpperCase())}.`;

/** Such as `4-16, 18`, from ascending numbers. */
function ranges(numbers) {
  const starts = numbers.filter((it, at) => numbers[at - 1] !== it - 1);
  const ends = numbers.filter((it, at) => numbers[at + 1] !== it + 1);
  return starts.map((start, at) => (start < ends[at] ? `${start}-${ends[at]}` : start)).join(", ");
}

export const nameRanks = (ranks) => `rank${ranks.length > 1 ? "s" : ""} ${ranges(ranks)}`;

export function short(value, digits = 5) {
  if (value === undefined) return "–";
  if (typeof value === "string" || Number.isSafeInteger(value)) return String(value);
  const rounded = Number(value.toPrecision(digits));
  return Math.abs(value) >= 1e6 || Math.abs(value) < 1e-4 ? rounded.toExponential() : String(rounded);
}

export function clock(timeUs) {
  const time = new Date(timeUs / 1000);
  return `${time.toTimeString().slice(0, 8)}.${String(time.getMilliseconds()).padStart(3, "0")}`;
}

export function date(timeUs) {
  const time = new Date(timeUs / 1000);
  return `${time.toLocaleDateString("sv")} ${time.toTimeString().slice(0, 8)}`;
}

export function ago(timeUs) {
  const seconds = Date.now() / 1000 - timeUs / 1e6;
  const [unit, size] =
    [
      ["days", 86400],
      ["h", 3600],
      ["min", 60],
      ["s", 1],
    ].find((it) => seconds >= 2 * it[1]) ?? [];
  return unit ? `${Math.floor(seconds / size)} ${unit} ago` : "just now";
}
