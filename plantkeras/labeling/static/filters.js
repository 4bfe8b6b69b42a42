// The toolbar's filters. They are evaluated only when one changes, so an edit never moves the cards.

import { disagreesWithModel, isChanged, isExcluded } from "./annotations.js";
import { createElement, getElement } from "./web/dom.js";

const STATE_FILTERS = {
  "All images": () => true,
  "Not reviewed": (row) => !row.reviewed,
  "Model disagrees": disagreesWithModel,
  Reviewed: (row) => row.reviewed,
  Changed: isChanged,
  Excluded: (row) => isExcluded(row) || (!row.reviewed && row.exclusion_reason),
};

export class Filters {
  #state = getElement("state-filter");
  #class = getElement("class-filter");
  #search = getElement("search");

  /** `onChange(rows)` receives those of `rows` that match. */
  constructor(rows, onChange) {
    Object.assign(this, { rows, onChange });
    this.#state.append(...Object.keys(STATE_FILTERS).map((name) => createElement("option", {}, name)));
    this.#class.append(createElement("option", { value: "" }, "All labels"));
    this.#state.onchange = this.#class.onchange = () => {
      this.applyFilters();
      getElement("grid").focus();
    };
    this.#search.oninput = () => this.applyFilters();
  }

  /** Add an option for each of `classes` beyond those already listed. */
  addClasses(classes) {
    this.#class.append(...classes.slice(this.#class.length - 1).map((value) => createElement("option", { value }, value)));
  }

  clearFilters() {
    this.#state.selectedIndex = this.#class.selectedIndex = 0;
    this.#search.value = "";
    this.applyFilters();
  }

  applyFilters() {
    const [hasState, className] = [STATE_FILTERS[this.#state.value], this.#class.value];
    const query = this.#search.value.trim().toLowerCase();
    const hasClass = (row) => !className || (row.labels ?? row.suggested?.labels)?.includes(className);
    const matches = this.rows.filter((row) => hasState(row) && hasClass(row) && row.path.toLowerCase().includes(query));
    getElement("match-count").textContent = `${matches.length.toLocaleString()} ${matches.length === 1 ? "image" : "images"}`;
    getElement("no-matches").hidden = matches.length > 0;
    this.onChange(matches);
  }
}
