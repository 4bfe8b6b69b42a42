// The display names and advice of labels, in the selected language.

import { createElement } from "./dom.js";

const LANGUAGE_TAG = /^[a-z]{2,3}([-_][a-z]{4})?([-_]([a-z]{2}|\d{3}))?$/i;

/** Return the BCP 47 tag that `language` spells, or "" if it is a name such as "Kiswahili". */
function parseLanguageTag(language) {
  return LANGUAGE_TAG.test(language) ? language.toLowerCase().replaceAll("_", "-") : "";
}

/** Return the name of `language` in that language. */
export function formatLanguage(language) {
  const tag = parseLanguageTag(language);
  return tag ? new Intl.DisplayNames([tag], { type: "language" }).of(tag) : language || "Default";
}

export class Advice {
  /** `entries` are the {label, name, advice, language} rows of the table. `storedLanguage` is the user's choice. */
  constructor(entries, storedLanguage) {
    this.entries = entries;
    this.languages = [...new Set(entries.map((entry) => entry.language))];
    const getPrimaryTag = (language) => parseLanguageTag(language).split("-")[0];
    const preferred = navigator.languages.flatMap((tag) => [
      this.languages.find((language) => parseLanguageTag(language) === tag.toLowerCase()),
      this.languages.find((language) => getPrimaryTag(language) === tag.split("-")[0]),
    ]);
    this.language = [storedLanguage, ...preferred, ...this.languages].find((each) => this.languages.includes(each));
  }

  /** Return the display name of `label`, or else `fallback`, as an element. */
  createName(label, fallback = label.replaceAll("___", ": ").replaceAll("_", " ")) {
    return this.#createText("span", label, "name") ?? createElement("bdi", {}, fallback);
  }

  /** Return the advice for `label` as a paragraph, or null if it has none. */
  createAdvice(label) {
    return this.#createText("p", label, "advice");
  }

  /** Return `field` of `label` in the selected language, or else in the first language that has it. */
  #createText(tagName, label, field) {
    const entries = this.entries.filter((entry) => entry.label === label && entry[field]);
    const entry = entries.find(({ language }) => language === this.language) ?? entries[0];
    if (!entry) return null;
    return createElement(tagName, { class: field, lang: parseLanguageTag(entry.language), dir: "auto" }, entry[field]);
  }
}
