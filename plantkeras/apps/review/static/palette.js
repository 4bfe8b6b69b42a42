// The buttons of the classes or of the grades, and a field that finds or adds one. Buttons are only ever appended.

import { describeError } from "./api.js";
import { createText } from "./card.js";
import { bindButton } from "./input.js";
import { createElement, getElement } from "./web/dom.js";

const MAX_BUTTON_COUNT = 200;
const MAX_MATCH_COUNT = 8;

export class Palette {
  /** The digit key of each name, or "". The server assigns them. */
  keys = new Map();
  #buttons = new Map();
  #highlightIndex = 0;
  #isAdding = false;

  /**
   * `kind` is "class" or "grade", the prefix of the elements' ids. `onChoose(name)` applies a name, and
   * `onAdd(text)` resolves once it has added and applied a new one.
   */
  constructor({ kind, container, keyPrefix = "", onChoose, onAdd }) {
    Object.assign(this, { container, keyPrefix, onChoose, onAdd });
    this.input = getElement(`${kind}-input`);
    this.matches = getElement(`${kind}-matches`);
    this.input.oninput = () => this.#renderMatches();
    this.input.onblur = () => {
      this.input.value = "";
      this.#renderMatches();
    };
    this.input.onkeydown = (event) => {
      const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
      if (!step) return;
      event.preventDefault();
      this.#highlightMatch(this.#highlightIndex + step);
    };
    this.input.form.onsubmit = (event) => {
      event.preventDefault();
      this.matches.querySelector(".highlighted")?.click();
    };
  }

  /** Add those of the `[name, key]` pairs in `shortcuts` that are new. A key that this page has shown is never reused. */
  addNames(shortcuts) {
    for (const [name, key] of shortcuts) {
      if (this.keys.has(name)) continue;
      this.keys.set(name, key && !this.keys.values().some((usedKey) => usedKey === key) ? key : "");
      if (this.#buttons.size === MAX_BUTTON_COUNT) continue;
      this.#buttons.set(name, this.#createButton(name));
      this.container.append(this.#buttons.get(name));
    }
  }

  /** Choose the name whose key is `digit`, if there is one. */
  chooseByDigit(digit) {
    const [name] = this.keys.entries().find(([, key]) => key === digit) ?? [];
    if (name !== undefined) this.onChoose(name);
  }

  /** Update the state of the buttons. `counts` maps a name to its number of rows. */
  update(isPressed, counts = null) {
    for (const [name, button] of this.#buttons) {
      button.ariaPressed = isPressed(name);
      if (counts) button.dataset.count = (counts.get(name) ?? 0).toLocaleString();
    }
  }

  /** List the names that contain the text. The first entry, which Enter chooses, is always the text itself. */
  #renderMatches() {
    const text = this.input.value.trim();
    const query = makeMatchKey(text);
    if (!text) return this.matches.replaceChildren();
    const names = [...this.keys.keys()].filter((name) => makeMatchKey(name).includes(query));
    const exactName = names.find((name) => makeMatchKey(name) === query);
    const otherNames = names.filter((name) => name !== exactName).slice(0, MAX_MATCH_COUNT);
    const firstButton = exactName === undefined ? this.#createAddButton(text) : this.#createButton(exactName);
    this.matches.replaceChildren(firstButton, ...otherNames.map((name) => this.#createButton(name)));
    this.#highlightMatch(0);
  }

  #highlightMatch(index) {
    const buttons = this.matches.querySelectorAll("button");
    this.#highlightIndex = Math.max(0, Math.min(index, buttons.length - 1));
    buttons.forEach((button, other) => button.classList.toggle("highlighted", other === this.#highlightIndex));
  }

  #createButton(name) {
    const key = this.keys.get(name);
    const button = createElement("button", { type: "button" }, createElement("kbd", {}, key && this.keyPrefix + key), createText(name));
    bindButton(button, () => {
      this.#closeMatches();
      this.onChoose(name);
    });
    return button;
  }

  #createAddButton(text) {
    const button = createElement("button", { type: "button" }, createElement("kbd", {}, "+"), createText(`Add “${text}”`));
    bindButton(button, async () => {
      if (this.#isAdding) return;
      this.#isAdding = true;
      try {
        await this.onAdd(text);
        this.#closeMatches();
      } catch (error) {
        this.matches.querySelector("p")?.remove();
        if (button.isConnected) this.matches.append(createElement("p", { role: "alert" }, describeError(error)));
      }
      this.#isAdding = false;
    });
    return button;
  }

  #closeMatches() {
    if (document.activeElement === this.input) getElement("grid").focus();
  }
}

function makeMatchKey(name) {
  return name.normalize().toLowerCase();
}
