// The history section: its list, and its buttons.

import { createElement, createImage, formatTime, getElement } from "./dom.js";
import { clearDiagnoses, formatCsv, listDiagnoses } from "./history-store.js";
import { createLabelNames, createTitle } from "./result-view.js";

const PAGE_SIZE = 10;
const BYTE_ORDER_MARK = "\ufeff"; // Without it, Excel misreads UTF-8.

export class HistoryView {
  #shownCount = PAGE_SIZE;

  /** `onSelect` receives the diagnosis that the user opens. `onClear` is called after the history is deleted. */
  constructor(advice, { onSelect, onClear }) {
    this.advice = advice;
    this.onSelect = onSelect;
    getElement("history-more").onclick = async () => {
      const firstAddedIndex = this.#shownCount;
      this.#shownCount += PAGE_SIZE;
      await this.render();
      getElement("history-list").children[firstAddedIndex]?.firstChild.focus();
    };
    getElement("history-export").onclick = () => this.#downloadCsv();
    getElement("history-clear").onclick = async () => {
      if (!confirm("Delete every result and image in the history? This cannot be undone.")) return;
      await clearDiagnoses();
      await this.render();
      onClear();
    };
  }

  async render() {
    const diagnoses = await listDiagnoses().catch(() => []); // The browser may block storage.
    const items = diagnoses.slice(-this.#shownCount).reverse().map((diagnosis) => this.#createItem(diagnosis));
    getElement("history-list").replaceChildren(...items);
    getElement("history").hidden = !diagnoses.length;
    getElement("history-more").hidden = diagnoses.length <= this.#shownCount;
  }

  #createItem(diagnosis) {
    const { time, preview, prediction } = diagnosis;
    const thumbnail = { class: "thumbnail", alt: "" };
    const button = createElement(
      "button",
      { type: "button", "data-status": prediction.status },
      preview ? createImage(preview, thumbnail) : createElement("span", { class: thumbnail.class }),
      createElement("strong", {}, createTitle(prediction, this.advice)),
      createElement("span", { class: "muted" }, `${formatTime(time)} · ${prediction.path}`),
    );
    button.onclick = () => this.onSelect(diagnosis);
    return createElement("li", {}, button);
  }

  async #downloadCsv() {
    const csv = formatCsv(await listDiagnoses(), (prediction) => createLabelNames(prediction, this.advice).textContent);
    const href = URL.createObjectURL(new Blob([BYTE_ORDER_MARK, csv], { type: "text/csv" }));
    createElement("a", { href, download: "leaf-history.csv" }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  }
}
