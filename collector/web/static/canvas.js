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

/** A frame around a centre, which shows on any colour. */
export function outline(pen, x, y, ...size) {
  const [width, height] = size.map((it) => Math.max(it, 10));
  for (const [lineWidth, strokeStyle] of [
    [3, "black"],
    [1.5, "white"],
  ]) {
    Object.assign(pen, { lineWidth, strokeStyle }).strokeRect(x - width / 2, y - height / 2, width, height);
  }
}

/**
 * The pointer on the canvases in `parent`. `start` begins a drag, and returns what takes its distance across and down.
 * The wheel zooms with Ctrl, as a pinch does, or once a canvas has the focus; otherwise it scrolls the page.
 */
export function onDrag(parent, { hover, click, start, zoom }) {
  let drag = null;
  const on = (name, listener) =>
    parent.addEventListener(name, (event) => event.target.matches("canvas") && listener(event), { passive: false });
  on("pointerdown", (event) => {
    if (event.button) return;
    drag = { x: event.clientX, y: event.clientY, move: null };
    event.target.setPointerCapture(event.pointerId);
  });
  on("pointermove", (event) => {
    const distance = drag && [event.clientX - drag.x, event.clientY - drag.y];
    if (drag && Math.hypot(...distance) > 4) drag.move ??= start();
    if (drag?.move) drag.move(...distance);
    else hover(event);
  });
  on("pointerup", (event) => {
    if (drag && !drag.move) click(event);
    drag = null;
  });
  on("pointercancel", () => (drag = null));
  on("wheel", (event) => {
    if (!event.deltaY || !(event.ctrlKey || parent.matches(":focus-within"))) return;
    event.preventDefault();
    zoom(2 ** Math.max(-1, Math.min(1, event.deltaY / 150)), event);
  });
}
