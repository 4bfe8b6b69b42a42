// The history section: its list, and its buttons.

import { formatModel } from "./diagnosis.js";
import { createElement, createImage, formatTime, getElement } from "./dom.js";
import { clearDiagnoses, formatCsv, listDiagnoses } from "./history-store.js";
import { IS_SAFARI } from "./installation.js";
import { createLabelNames, createTitle } from "./result-view.js";

const PAGE_SIZE = 10;
const BYTE_ORDER_MARK = "\ufeff"; // Without it, Excel misreads UTF-8.

export class HistoryView {
  #shownCount = PAGE_SIZE;

  /**
   * `getAdvice` returns a diagnosis's `Advice`. `onSelect` receives the diagnosis that the user opens. `onClear` is
   * called after the history is deleted.
   */
  constructor({ getAdvice, onSelect, onClear }) {
    this.getAdvice = getAdvice;
    this.onSelect = onSelect;
    getElement("history-more").onclick = async () => {
      const firstAddedIndex = this.#shownCount;
      this.#shownCount += PAGE_SIZE;
      await this.render();
      getElement("history-list").children[firstAddedIndex]?.firstChild.focus();
    };
    getElement("history-export").onclick = () => this.#exportCsv();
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
    const { time, model, model_id: modelId, preview, prediction } = diagnosis;
    const thumbnail = { class: "thumbnail", alt: "" };
    const button = createElement(
      "button",
      { type: "button", "data-status": prediction.status },
      preview ? createImage(preview, thumbnail) : createElement("span", { class: thumbnail.class }),
      createElement("strong", {}, createTitle(prediction, this.getAdvice(diagnosis))),
      createElement("span", { class: "muted" }, `${formatTime(time)} · ${prediction.path}`),
      createElement("span", { class: "muted" }, `Model: ${formatModel(model, modelId)}`),
    );
    button.onclick = () => this.onSelect(diagnosis);
    return createElement("li", {}, button);
  }

  async #exportCsv() {
    const getName = (diagnosis) => createLabelNames(diagnosis.prediction, this.getAdvice(diagnosis)).textContent;
    const file = new File([BYTE_ORDER_MARK, formatCsv(await listDiagnoses(), getName)], "leaf-history.csv", { type: "text/csv" });
    // An app on the Home Screen has no list of downloads, and the share sheet offers Save to Files.
    if (IS_SAFARI && navigator.canShare?.({ files: [file] })) {
      await navigator.share({ files: [file] }).catch((error) => error.name === "AbortError" || saveFile(file));
    } else {
      saveFile(file);
    }
  }
}

function saveFile(file) {
  const href = URL.createObjectURL(file);
  createElement("a", { href, download: file.name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
