// What the charts share.

const probe = document.body.appendChild(document.createElement("span"));
const colours = new Map();

/** A colour of the stylesheet, such as "accent", in the present theme. */
export function colour(name) {
  const key = `${document.documentElement.dataset.theme} ${name}`;
  if (!colours.has(key)) {
    probe.style.color = `var(--${name})`;
    colours.set(key, getComputedStyle(probe).color);
  }
  return colours.get(key);
}

/** Clears a canvas, and makes it sharp at its present size. Coordinates are CSS pixels. */
export function prepare(canvas) {
  const { clientWidth: width, clientHeight: height } = canvas;
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = `11px ${getComputedStyle(canvas).fontFamily}`;
  pen.textBaseline = "middle";
  return { pen, width, height };
}

export function label(pen, text, x, y, align = "left") {
  pen.fillStyle = colour("faint");
  pen.textAlign = align;
  pen.fillText(text, x, y);
}

export function box(pen, name, ...rectangle) {
  pen.fillStyle = colour(name);
  pen.fillRect(...rectangle);
}

/** Where `value` lies from `low` (0) to `high` (1). In halves, since the whole range of a double overflows. */
export const share = (value, low, high) => (high > low ? (value / 2 - low / 2) / (high / 2 - low / 2) : 0.5);
