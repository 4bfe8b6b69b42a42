// One image at full size, with magnification and panning.

import { requestJson } from "./api.js";
import { createCaption, createPreview } from "./card.js";
import { getElement } from "./web/dom.js";

const MAX_SCALE = 16;
const SCALE_PER_WHEEL_PIXEL = 1.002;

export class ZoomView {
  #row = null;
  #transform = { scale: 1, x: 0, y: 0 };
  #viewport = getElement("zoom-viewport");
  #prefetchedImage = new Image();

  /** `getRowUrl(row)` returns the URL of a row's cells, below which its images are. */
  constructor(getRowUrl) {
    this.getRowUrl = getRowUrl;
    this.#viewport.onwheel = (event) => {
      event.preventDefault();
      const { left, top } = this.#viewport.getBoundingClientRect();
      this.magnify(SCALE_PER_WHEEL_PIXEL ** -event.deltaY, event.clientX - left, event.clientY - top);
    };
    this.#viewport.onpointerdown = (event) => this.#viewport.setPointerCapture(event.pointerId);
    this.#viewport.onpointermove = (event) => {
      const { scale, x, y } = this.#transform;
      if (event.buttons) this.#setTransform(scale, x + event.movementX, y + event.movementY);
    };
  }

  get isOpen() {
    return this.#row !== null;
  }

  /** Show `row`, or close the view if it is undefined. The image of `nextRow` is prefetched. */
  showRow(row, nextRow) {
    const isNewRow = row !== this.#row;
    this.#row = row ?? null;
    getElement("zoom").hidden = !row;
    getElement("zoom-button").firstChild.textContent = row ? "Grid" : "Zoom";
    if (row) getElement("zoom-caption").replaceChildren(createCaption(row));
    if (!row || !isNewRow) return;
    this.#viewport.querySelector("img")?.removeAttribute("src");
    this.#viewport.replaceChildren(createPreview(`${this.getRowUrl(row)}/full.jpg`));
    this.#setTransform(1, 0, 0);
    if (nextRow) this.#prefetchedImage.src = `${this.getRowUrl(nextRow)}/full.jpg`;
    this.#showCells(row);
  }

  /** Multiply the scale by `factor`, about a point of the viewport. */
  magnify(factor, centerX = this.#viewport.clientWidth / 2, centerY = this.#viewport.clientHeight / 2) {
    const { scale, x, y } = this.#transform;
    const ratio = Math.min(MAX_SCALE, Math.max(1, scale * factor)) / scale;
    this.#setTransform(scale * ratio, centerX - (centerX - x) * ratio, centerY - (centerY - y) * ratio);
  }

  #setTransform(scale, x, y) {
    x = Math.min(0, Math.max(x, (1 - scale) * this.#viewport.clientWidth));
    y = Math.min(0, Math.max(y, (1 - scale) * this.#viewport.clientHeight));
    this.#transform = { scale, x, y };
    this.#viewport.firstChild.style.transform = `translate(${x}px, ${y}px) scale(${scale})`;
  }

  async #showCells(row) {
    getElement("zoom-details").textContent = "";
    const cells = await requestJson(this.getRowUrl(row)).catch(() => []);
    if (row === this.#row) getElement("zoom-details").textContent = cells.map((cell) => cell.join(": ")).join("  ·  ");
  }
}
