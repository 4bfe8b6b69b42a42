// The buttons of the classes or of the grades, with their digit keys and a field that finds or adds one.

import { ResponseError, requestJson } from "./api.js";
import { createText } from "./card.js";
import { createElement, getElement } from "./web/dom.js";

const DIGITS = [..."1234567890"];
const MAX_BUTTON_COUNT = 200;

export class Palette {
  #counts = null;
  #isPressed = () => false;
  #highlightIndex = 0;

  /**
   * `kind` is "class" or "grade", the prefix of the elements' ids. `names` grows as new ones are added, after a POST
   * to `validationUrl`. `onChoose(name)` applies one. `extraButton` is listed last.
   */
  constructor({ kind, container, names, keyPrefix = "", validationUrl, onChoose, extraButton = null }) {
    Object.assign(this, { kind, container, names, keyPrefix, validationUrl, onChoose, extraButton });
    this.input = getElement(`${kind}-input`);
    this.message = getElement(`${kind}-message`);
    this.input.oninput = () => this.#resetHighlight();
    this.input.onblur = () => {
      this.input.value = "";
      this.#resetHighlight();
    };
    this.input.onkeydown = (event) => {
      const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
      if (!step) return;
      event.preventDefault();
      this.#highlightIndex = Math.max(0, Math.min(this.#highlightIndex + step, this.container.children.length - 1));
      this.#render();
    };
    this.input.form.onsubmit = (event) => {
      event.preventDefault();
      this.container.querySelector(".highlighted")?.click();
    };
  }

  /** Choose the name whose key is `digit`, if there is one. */
  chooseByDigit(digit) {
    const name = this.names.find((_, index) => this.#getDigit(index) === digit);
    if (name !== undefined) this.onChoose(name);
  }

  /** Redraw the buttons. `counts` maps a name to its number of rows. */
  update(isPressed, counts = null) {
    this.#isPressed = isPressed;
    this.#counts = counts;
    this.#render();
  }

  /** Names that are all single digits, like the grades 0 to 4, are their own keys. */
  #getDigit(index) {
    return this.names.every((name) => DIGITS.includes(name)) ? this.names[index] : DIGITS[index];
  }

  #resetHighlight() {
    this.#highlightIndex = 0;
    this.message.hidden = true;
    this.#render();
  }

  #render() {
    const text = this.input.value.trim();
    const query = makeMatchKey(text);
    const isExact = (name) => makeMatchKey(name) === query;
    const matches = this.names.filter((name) => makeMatchKey(name).includes(query));
    const sorted = matches.toSorted((first, second) => isExact(second) - isExact(first));
    const buttons = sorted.slice(0, MAX_BUTTON_COUNT).map((name) => this.#createButton(name));
    if (text && !matches.some(isExact)) {
      buttons.push(createElement("button", { type: "button" }, createElement("kbd", {}, "+"), createText(`Add “${text}”`)));
      buttons.at(-1).onclick = () => this.#addName(text);
    }
    const focusIndex = [...this.container.children].indexOf(document.activeElement);
    this.container.replaceChildren(...buttons, ...(this.extraButton && !text ? [this.extraButton] : []));
    this.container.children[focusIndex]?.focus();
    if (!text) return;
    buttons[this.#highlightIndex].classList.add("highlighted");
    buttons[this.#highlightIndex].scrollIntoView({ block: "nearest" });
  }

  #createButton(name) {
    const digit = this.#getDigit(this.names.indexOf(name));
    const button = createElement(
      "button",
      { type: "button", "aria-pressed": this.#isPressed(name) },
      createElement("kbd", {}, digit && this.keyPrefix + digit),
      createText(name),
      this.#counts && createElement("span", { class: "muted" }, (this.#counts.get(name) ?? 0).toLocaleString()),
    );
    button.onclick = () => this.#chooseName(name);
    return button;
  }

  async #addName(text) {
    try {
      const { name } = await requestJson(this.validationUrl, { kind: this.kind, name: text });
      if (!this.names.includes(name)) this.names.push(name);
      this.#chooseName(name);
    } catch (error) {
      this.message.textContent = error instanceof ResponseError ? error.message : "The server is not responding.";
      this.message.hidden = false;
    }
  }

  #chooseName(name) {
    if (document.activeElement === this.input) getElement("grid").focus();
    this.onChoose(name);
  }
}

function makeMatchKey(name) {
  return name.normalize().toLowerCase();
}
