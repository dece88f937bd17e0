// How far one map is zoomed and moved, and the gestures and keys that change that.

import { change } from "./state.js";

const MAX_ZOOM = 40;
const KEY_STEP = 60;

export class Camera {
  zoom = 1;
  x = 0;
  y = 0;
  #pointers = new Map();

  /** About a point that is given from the middle of the map. */
  zoomBy(factor, { x, y } = { x: 0, y: 0 }) {
    const zoom = Math.min(Math.max(this.zoom * factor, 1), MAX_ZOOM);
    const ratio = zoom / this.zoom;
    const moved = zoom === 1 ? { x: 0, y: 0 } : { x: x + (this.x - x) * ratio, y: y + (this.y - y) * ratio };
    Object.assign(this, { zoom, ...moved });
    change();
  }

  moveBy(x, y) {
    if (this.zoom > 1) Object.assign(this, { x: this.x + x, y: this.y + y });
    change();
  }

  /** One pointer drags, and two also pinch. */
  #follow(event) {
    const before = this.#pointers.get(event.pointerId);
    if (!before || !event.buttons) return this.#pointers.delete(event.pointerId);
    const now = fromMiddle(event);
    const other = [...this.#pointers.values()].find((point) => point !== before);
    const gap = (point) => Math.hypot(point.x - other.x, point.y - other.y) || 1;
    this.#pointers.set(event.pointerId, now);
    this.moveBy((now.x - before.x) / this.#pointers.size, (now.y - before.y) / this.#pointers.size);
    if (other) this.zoomBy(gap(now) / gap(before), { x: (now.x + other.x) / 2, y: (now.y + other.y) / 2 });
  }

  #keys = {
    "+": () => this.zoomBy(1.5),
    "=": () => this.zoomBy(1.5),
    "-": () => this.zoomBy(1 / 1.5),
    0: () => this.zoomBy(0),
    ArrowLeft: () => this.moveBy(KEY_STEP, 0),
    ArrowRight: () => this.moveBy(-KEY_STEP, 0),
    ArrowUp: () => this.moveBy(0, KEY_STEP),
    ArrowDown: () => this.moveBy(0, -KEY_STEP),
  };

  gestures = {
    tabindex: 0,
    onpointerdown: (event) => {
      if (event.isPrimary) this.#pointers.clear();
      this.#pointers.set(event.pointerId, fromMiddle(event));
    },
    onpointermove: (event) => void this.#follow(event),
    onpointerup: (event) => void this.#pointers.delete(event.pointerId),
    ontouchmove: (event) => {
      // Chromium would take a quick drag for a fling, and the next tap would only stop that.
      if (this.zoom > 1 && event.cancelable) event.preventDefault();
    },
    onwheel: (event) => {
      if (this.zoom === 1 && event.deltaY > 0) return; // The page scrolls on past a whole map.
      event.preventDefault();
      this.zoomBy(event.deltaY < 0 ? 1.2 : 1 / 1.2, fromMiddle(event));
    },
    onkeydown: (event) => {
      if (!this.#keys[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
      event.preventDefault();
      this.#keys[event.key]();
    },
  };
}

function fromMiddle(event) {
  const box = event.currentTarget.getBoundingClientRect();
  return { x: event.clientX - box.x - box.width / 2, y: event.clientY - box.y - box.height / 2 };
}
