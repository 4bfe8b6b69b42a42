// The display names and advice of labels, in the selected language.

import { createElement } from "./dom.js";
import { matchLanguages, parseLanguageTag } from "./languages.js";

/** The labels for which the page has English text of its own, which is better than a row in a third language. */
const BUILT_IN_LABELS = ["uncertain", "unfamiliar", "none"];

export class Advice {
  /** `entries` are {label, name, advice, language} rows of the table. `language` is the selected one, if any. */
  constructor(entries, language = "") {
    const languages = [...new Set(entries.map((entry) => entry.language))];
    const variants = matchLanguages(languages, [parseLanguageTag(language)]);
    this.entries = entries;
    this.readableLanguages = [language, ...variants, "", ...matchLanguages(languages, ["en"])];
  }

  /** Return the display name of `label`, or else `fallback`, as an element. */
  createName(label, fallback = label.replaceAll("___", ": ").replaceAll("_", " ")) {
    return this.#createText("span", label, "name") ?? createElement("bdi", {}, fallback);
  }

  /** Return the advice for `label` as a paragraph, or null if it has none. */
  createAdvice(label) {
    return this.#createText("p", label, "advice");
  }

  /** Return `field` of `label` in the first readable language that has it, or else from a class's first row. */
  #createText(tagName, label, field) {
    const entries = this.entries.filter((entry) => entry.label === label && entry[field]);
    const readable = this.readableLanguages.flatMap((language) => entries.filter((entry) => entry.language === language));
    const [entry] = BUILT_IN_LABELS.includes(label) ? readable : [...readable, ...entries];
    if (!entry) return null;
    return createElement(tagName, { class: field, lang: parseLanguageTag(entry.language), dir: "auto" }, entry[field]);
  }
}
