// Heat maps that share a window and a cursor, and every way to move those. The window is the view's `zoom`.

import { onDrag } from "./canvas.js";
import { h, show } from "./dom.js";
import { short, whole } from "./format.js";
import { LEGIBLE, cellOf, drawHeat } from "./heat.js";
import { SPECIALS, key } from "./scale.js";
import { go, view } from "./view.js";

const MOVES = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };
const clamp = (value, low, high) => Math.max(low, Math.min(high, value));

/** The window as a route takes it. */
export function zoomQuery() {
  const [row, column, rows, columns] = view.zoom ? view.zoom.split(",") : [];
  return { row, column, rows, columns };
}

export class Viewer {
  #subject;
  #layouts = [];
  // The sheet that was pointed at last. Sides of a comparison may differ in size.
  #lead = 0;
  #cursor = null;
  #remark = "";
  #stepped = -1;

  constructor(root) {
    this.root = root;
    this.tools = h("span.tools");
    this.reading = h("output.value");
    this.target = h("input.index", { placeholder: "Go to index", "aria-label": "Go to index", spellcheck: "false" });
    this.figures = h("div.figures");
    root.append(h("div.bar.reading", null, this.reading, this.tools, this.target), this.figures);
    this.tools.addEventListener("click", ({ target }) => this.#act(target.dataset.act));
    this.target.addEventListener("keydown", (event) => event.key === "Enter" && this.#goToIndex());
    this.#listen(this.figures);
  }

  /**
   * `names` are the view's keys that name what is shown. Each of `sheets` has a grid, a scale, and perhaps a name.
   * `marks` says what to step through: its name, and `next`, which asks the server.
   */
  show({ names, sheets, axes, marks }) {
    if (this.#subject !== (this.#subject = JSON.stringify(names)))
      [this.#cursor, this.#remark, this.#stepped, this.#lead] = [null, "", -1, 0];
    Object.assign(this, { names, sheets, axes, marks });
    const button = (act, text, title) => h("button", { "data-act": act, title, "aria-label": title }, text);
    show(
      this.tools,
      marks &&
        h(
          "span.segments",
          null,
          button("N", "‹", `Previous ${marks.name}`),
          button("n", `${marks.name} ›`, `Next ${marks.name}`),
        ),
      h(
        "span.segments",
        null,
        button("-", "−", "Zoom out"),
        button("+", "+", "Zoom in"),
        button("0", "All", "Show all"),
      ),
    );
    show(
      this.figures,
      sheets.map(({ name, caption, grid, scale }, index) =>
        h(
          "figure",
          null,
          h("canvas", {
            tabindex: index ? -1 : 0,
            role: "img",
            "aria-label": `Heat map${name ? ` of ${name}` : ""}. Arrow keys read its values.`,
          }),
          h("figcaption", null, name && h("strong", null, name), caption, h("span.scale", null, key(scale, grid))),
        ),
      ),
    );
    this.#paint();
  }

  get grid() {
    return (this.sheets[this.#lead] ?? this.sheets[0]).grid;
  }

  get #layout() {
    return this.#layouts[this.#lead] ?? this.#layouts[0];
  }

  get isInUse() {
    return this.root.matches(":hover, :focus-within");
  }

  #paint() {
    const canvases = this.figures.querySelectorAll("canvas");
    this.#layouts = this.sheets.map(({ grid, scale }, index) => drawHeat(canvases[index], grid, scale, this.#cursor));
    show(this.reading, this.#words(), this.#remark && h("span.faint", null, `  ${this.#remark}`));
  }

  #words() {
    const { step, shape, size, width, corner, texts } = this.grid;
    const cell = this.#cursor && cellOf(this.grid, this.#cursor);
    let flat = cell ? (corner[0] + cell[0] * step[0]) * width + corner[1] + cell[1] * step[1] : size;
    if (flat >= size)
      return h(
        "span.hint",
        null,
        texts ? "Point at a value" : `A cell is the extreme of ${step.join(" × ")} values. Click to zoom.`,
      );
    const index = [];
    for (let axis = shape.length - 1; axis >= 0; axis--) {
      index.unshift(`${this.axes ? `${this.axes[axis]}=` : ""}${flat % shape[axis]}`);
      flat = Math.floor(flat / shape[axis]);
    }
    const at = cell[0] * this.grid.columns + cell[1];
    const alike = this.sheets.filter(({ grid }) => grid.size === size && grid.width === width);
    const values = alike.map(({ name, grid }, place) => [
      place > 0 && ", ",
      name && `${name} `,
      h("strong", null, grid.texts?.[at] ?? SPECIALS[grid.marks[at]]?.name ?? short(grid.values[at] ?? undefined)),
    ]);
    const place = `[${index.join(", ")}]`;
    return [
      texts ? `${place}${alike[0].name ? ":" : " ="} ` : `${step.join(" × ")} values from ${place} reach `,
      values,
    ];
  }

  /** The corner and the extent that were asked for last, which the grid may not show yet. */
  get #window() {
    const numbers = view.zoom ? view.zoom.split(",").map(Number) : [0, 0, Infinity, Infinity];
    const extent = this.#size.map((size, axis) => Math.min(size, numbers[2 + axis]));
    return { corner: this.#size.map((size, axis) => Math.min(numbers[axis], size - extent[axis])), extent };
  }

  get #size() {
    return [this.grid.height, this.grid.width];
  }

  get #legible() {
    return [this.#layout.height / LEGIBLE.height, this.#layout.width / LEGIBLE.width].map((it) =>
      Math.max(2, Math.floor(it)),
    );
  }

  #setWindow(corner, wanted) {
    const extent = wanted.map((it, axis) => clamp(Math.round(it), 1, this.#size[axis]));
    const inside = corner.map((at, axis) => clamp(Math.round(at), 0, this.#size[axis] - extent[axis]));
    const zoom = extent.every((it, axis) => it === this.#size[axis]) ? "" : [...inside, ...extent].join();
    go({ ...this.names, zoom }, { replace: true });
  }

  #centreOn(place, extent = this.#legible) {
    this.#setWindow(
      place.map((at, axis) => at + 0.5 - extent[axis] / 2),
      extent,
    );
  }

  /** An axis that is legible already waits for the other. */
  #zoom(factor) {
    const { corner, extent } = this.#window;
    const fixed = corner.map((at, axis) => (this.#cursor ? this.#cursor[axis] + 0.5 : at + extent[axis] / 2));
    const next = extent.map((it, axis) => clamp(it * factor, Math.min(it, this.#legible[axis]), this.#size[axis]));
    const rounded = next.map(factor > 1 ? Math.ceil : Math.floor);
    this.#setWindow(
      fixed.map((at, axis) => at - ((at - corner[axis]) * rounded[axis]) / extent[axis]),
      rounded,
    );
  }

  #point(place, remark = "") {
    [this.#cursor, this.#remark] = [place, remark];
    this.#paint();
  }

  /** Moves the cursor, and the window if that is needed to show it by itself. */
  #reveal(place, remark) {
    if (this.grid.texts && cellOf(this.grid, place)) go(this.names, { replace: true });
    else this.#centreOn(place);
    this.#point(place, remark);
  }

  async #nextMark(after, backwards) {
    const subject = this.#subject;
    const found = await this.marks?.next({ after, backwards }).catch(() => null);
    const remark = found && `${this.marks.name} ${whole(found.number)} of ${whole(found.count)}`;
    return found && subject === this.#subject ? { place: [found.row, found.column], remark } : null;
  }

  async #step(backwards) {
    const found = await this.#nextMark(
      this.#cursor ? this.#cursor[0] * this.grid.width + this.#cursor[1] : this.#stepped,
      backwards,
    );
    if (!found) return;
    this.#stepped = found.place[0] * this.grid.width + found.place[1];
    this.#reveal(found.place, found.remark);
  }

  /** Goes to the value that marks the cell under the cursor, or else to all of the cell. */
  async #open() {
    const cell = this.#cursor && cellOf(this.grid, this.#cursor);
    if (!cell) return;
    const { corner, step, width, columns } = this.grid;
    const start = cell.map((at, axis) => corner[axis] + at * step[axis]);
    const isMarked = this.sheets.some(({ grid }) => (grid.wrong ?? grid.marks)[cell[0] * columns + cell[1]]);
    const found = isMarked && (await this.#nextMark(start[0] * width + start[1] - 1, false));
    if (found && found.place.every((at, axis) => at >= start[axis] && at < start[axis] + step[axis])) {
      this.#centreOn(found.place);
      return this.#point(found.place, found.remark);
    }
    this.#centreOn(
      start.map((at, axis) => at + (step[axis] - 1) / 2),
      this.#legible.map((it, axis) => Math.max(it, step[axis] + 2)),
    );
  }

  #move(by) {
    const { corner, extent } = this.#window;
    if (!this.#cursor) return this.#point(corner);
    const place = this.#cursor.map((at, axis) => clamp(at + by[axis] * this.grid.step[axis], 0, this.#size[axis] - 1));
    const following = corner.map((at, axis) => clamp(at, place[axis] - extent[axis] + 1, place[axis]));
    if (following.join() !== corner.join()) this.#setWindow(following, extent);
    this.#point(place);
  }

  #goToIndex() {
    const { shape, width } = this.grid;
    const index = this.target.value.match(/-?\d+/g)?.map(Number) ?? [];
    const fits =
      index.length > 0 && index.length <= shape.length && index.every((at, axis) => at >= 0 && at < shape[axis]);
    if (!fits) return this.#point(null, `That is no index of [${shape.join(", ")}].`);
    const flat = shape.reduce((sum, size, axis) => sum * size + (index[axis] ?? 0), 0);
    this.figures.querySelector("canvas").focus();
    this.#reveal([Math.floor(flat / width), flat % width]);
  }

  /** Returns whether the key means anything here. */
  #act(name) {
    const page = Math.max(1, this.grid.rows - 1);
    const actions = {
      "+": () => this.#zoom(0.5),
      "=": () => this.#zoom(0.5),
      "-": () => this.#zoom(2),
      0: () => this.#setWindow([0, 0], this.#size),
      n: () => this.#step(false),
      N: () => this.#step(true),
      Enter: () => this.#open(),
      PageUp: () => this.#move([-page, 0]),
      PageDown: () => this.#move([page, 0]),
    };
    const action = MOVES[name] ? () => this.#move(MOVES[name]) : actions[name];
    action?.();
    return Boolean(action);
  }

  #listen(figures) {
    const placeAt = ({ target, offsetX, offsetY }) => {
      this.#lead = [...figures.querySelectorAll("canvas")].indexOf(target);
      const { left, top, cell } = this.#layout;
      const at = [Math.floor((offsetY - top) / cell.height), Math.floor((offsetX - left) / cell.width)];
      const place = at.map((it, axis) => this.grid.corner[axis] + it * this.grid.step[axis]);
      return cellOf(this.grid, place) && place;
    };
    onDrag(figures, {
      hover: (event) => this.#point(placeAt(event)),
      click: (event) => {
        this.#point(placeAt(event));
        this.#open();
      },
      start: () => {
        const [{ corner, extent }, { cell }, { step }] = [this.#window, this.#layout, this.grid];
        return (across, down) =>
          this.#setWindow(
            [corner[0] - (down / cell.height) * step[0], corner[1] - (across / cell.width) * step[1]],
            extent,
          );
      },
      zoom: (factor) => this.#zoom(factor),
    });
    figures.addEventListener(
      "pointerleave",
      (event) => event.pointerType === "mouse" && !figures.matches(":focus-within") && this.#point(null),
    );
    figures.addEventListener("keydown", (event) => {
      if (!(event.altKey || event.ctrlKey || event.metaKey) && this.#act(event.key)) event.preventDefault();
    });
  }
}
