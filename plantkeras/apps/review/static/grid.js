// A virtualized grid with a selection. Only the cards near the viewport exist, so its cost is independent of the row count.

import { isExcluded } from "./annotations.js";
import { createCaption, createPreview } from "./card.js";
import { createElement, getElement } from "./web/dom.js";

const OVERSCAN_LINE_COUNT = 1;
const CAPTION_HEIGHT = 90;

export class Grid {
  /** The rows that match the filters, in display order. `cursor`, `#anchor` and `selection` index into it. */
  rows = [];
  cursor = 0;
  selection = new Set();
  columnCount = 1;
  #anchor = 0;
  #cells = new Map();
  #width = 0;
  #cellWidth = 1;
  #cellHeight = 1;
  #viewport = getElement("grid");
  #content = getElement("cards");

  /** `createPredicate()` returns the filters' test of a row, which an edited row may no longer pass. */
  constructor({ getThumbnailUrl, createPredicate, onSelect, onOpen }) {
    Object.assign(this, { getThumbnailUrl, createPredicate, onSelect, onOpen });
    this.#viewport.onscroll = () => this.#renderCells();
    // A banner changes only the height, and must not scroll the cards.
    const handleResize = () => (this.#content.clientWidth === this.#width ? this.#renderCells() : this.updateLayout());
    new ResizeObserver(handleResize).observe(this.#viewport);
  }

  get selectedRows() {
    return Array.from(this.selection, (index) => this.rows[index]);
  }

  /** The number of cards in a full viewport. */
  get pageSize() {
    return this.columnCount * Math.max(1, Math.floor(this.#viewport.clientHeight / this.#cellHeight));
  }

  setRows(rows, cursor = 0) {
    for (const index of this.#cells.keys()) this.#removeCell(index);
    Object.assign(this, { rows, cursor });
    this.updateLayout();
    this.moveCursor(cursor);
  }

  /** Move the cursor to `index`, clamped to the rows. With `extend`, select the range from the anchor. */
  moveCursor(index, extend = false) {
    this.cursor = Math.max(0, Math.min(index, this.rows.length - 1));
    if (!extend) this.#anchor = this.cursor;
    const [start, end] = [Math.min(this.#anchor, this.cursor), Math.max(this.#anchor, this.cursor)];
    const indices = this.rows.keys().drop(start).take(end - start + 1);
    if (start < end) this.selectMatches(indices);
    else this.selectIndices(indices);
  }

  /** Select those of `indices` whose rows still match the filters. */
  selectMatches(indices) {
    const isMatch = this.createPredicate();
    this.selectIndices(indices.filter((index) => isMatch(this.rows[index])));
  }

  /** Remove `rows` from a selection of several, most of which may be out of view. */
  deselectRows(rows) {
    if (this.selection.size < 2 || !rows.length) return;
    const removed = new Set(rows);
    for (const index of this.selection) if (removed.has(this.rows[index])) this.selection.delete(index);
  }

  selectIndices(indices) {
    this.selection = new Set(indices);
    this.#scrollToCursor();
    this.refresh();
    this.onSelect();
  }

  /** Update the caption and the selection state of each card. */
  refresh() {
    this.#renderCells();
    for (const [index, cell] of this.#cells) this.#updateCell(cell, index);
    this.#viewport.setAttribute("aria-activedescendant", `cell-${this.cursor}`);
  }

  updateLayout() {
    this.#width = this.#content.clientWidth;
    this.columnCount = Math.max(1, Math.round(this.#width / getElement("card-size").valueAsNumber));
    this.#cellWidth = this.#width / this.columnCount;
    const maxHeight = Math.max(2 * CAPTION_HEIGHT, this.#viewport.clientHeight - 2 * this.#content.offsetTop);
    this.#cellHeight = Math.min(maxHeight, Math.round(0.85 * this.#cellWidth) + CAPTION_HEIGHT);
    this.#content.style.height = `${Math.ceil(this.rows.length / this.columnCount) * this.#cellHeight}px`;
    this.#scrollToCursor();
    this.refresh();
  }

  #scrollToCursor() {
    const top = Math.floor(this.cursor / this.columnCount) * this.#cellHeight;
    const minScrollTop = top + this.#cellHeight + 2 * this.#content.offsetTop - this.#viewport.clientHeight;
    this.#viewport.scrollTop = Math.min(top, Math.max(minScrollTop, this.#viewport.scrollTop));
  }

  #renderCells() {
    const { scrollTop, clientHeight } = this.#viewport;
    const firstLine = Math.max(0, Math.floor(scrollTop / this.#cellHeight) - OVERSCAN_LINE_COUNT);
    const endLine = Math.ceil((scrollTop + clientHeight) / this.#cellHeight) + OVERSCAN_LINE_COUNT;
    const [start, end] = [firstLine * this.columnCount, Math.min(this.rows.length, endLine * this.columnCount)];
    for (const index of this.#cells.keys()) if (index < start || index >= end) this.#removeCell(index);
    for (let index = start; index < end; index++) if (!this.#cells.has(index)) this.#addCell(index);
  }

  #addCell(index) {
    const preview = createPreview(this.getThumbnailUrl(this.rows[index]));
    const attributes = { id: `cell-${index}`, role: "option", "aria-posinset": index + 1, "aria-setsize": this.rows.length };
    const cell = createElement("div", attributes, createElement("div", { class: "card" }, preview, createElement("div", {})));
    cell.onclick = (event) => this.#handleClick(event, index);
    cell.ondblclick = this.onOpen;
    this.#updateCell(cell, index);
    this.#cells.set(index, cell);
    this.#content.append(cell);
  }

  #updateCell(cell, index) {
    const row = this.rows[index];
    cell.className = `cell${index === this.cursor ? " current" : ""}${isExcluded(row) ? " excluded" : ""}`;
    cell.ariaSelected = this.selection.has(index);
    const annotation = JSON.stringify([row.labels, row.severity, row.reviewed, row.original, row.hasConflict]);
    if (annotation !== cell.annotation) cell.firstChild.lastChild.replaceChildren(createCaption(row));
    cell.annotation = annotation;
    Object.assign(cell.style, {
      insetInlineStart: `${(index % this.columnCount) * this.#cellWidth}px`,
      top: `${Math.floor(index / this.columnCount) * this.#cellHeight}px`,
      width: `${this.#cellWidth}px`,
      height: `${this.#cellHeight}px`,
    });
  }

  #removeCell(index) {
    const cell = this.#cells.get(index);
    cell.remove();
    cell.querySelector("img")?.removeAttribute("src"); // Cancels its request, which would delay the visible ones.
    this.#cells.delete(index);
  }

  #handleClick(event, index) {
    if (!event.ctrlKey && !event.metaKey) return this.moveCursor(index, event.shiftKey);
    this.cursor = this.#anchor = index;
    this.selectIndices(this.selection.symmetricDifference(new Set([index])));
  }
}
