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
  #isTyping = false;

  /** `onChange(rows)` receives those of `rows` that match. */
  constructor(rows, onChange) {
    Object.assign(this, { rows, onChange });
    this.#state.append(...Object.keys(STATE_FILTERS).map((name) => createElement("option", {}, name)));
    this.#class.append(createElement("option", { value: "" }, "All labels"));
    for (const select of [this.#state, this.#class]) {
      select.onkeydown = () => void (this.#isTyping = true);
      select.onpointerdown = () => void (this.#isTyping = false);
      select.onchange = () => {
        this.applyFilters();
        // Each typed letter may change the option. In the grid, the remaining letters would be commands.
        if (!this.#isTyping) getElement("grid").focus();
      };
    }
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

  /** Return a function that tells whether a row matches the filters now. */
  createPredicate() {
    const [hasState, className] = [STATE_FILTERS[this.#state.value], this.#class.value];
    const query = this.#search.value.trim().toLowerCase();
    const hasClass = (row) => !className || (row.labels ?? row.suggested?.labels)?.includes(className);
    return (row) => hasState(row) && hasClass(row) && row.path.toLowerCase().includes(query);
  }

  applyFilters() {
    const matches = this.rows.filter(this.createPredicate());
    getElement("match-count").textContent = `${matches.length.toLocaleString()} ${matches.length === 1 ? "image" : "images"}`;
    getElement("no-matches").hidden = matches.length > 0;
    this.onChange(matches);
  }
}
