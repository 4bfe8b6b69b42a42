// The languages of the advice table. Each is a BCP 47 tag such as "pt-BR", a name such as "Kiswahili", or "".

const LANGUAGE_TAG = /^[a-z]{2,3}([-_][a-z]{4})?([-_]([a-z]{2}|\d{3}))?$/i;
const CAPITALIZED_WORD = /^[A-Z][a-z]+$/; // "Ga" and "Ewe" are names, though "ga" is the tag of Irish.

/** Return the lowercase tag that `language` spells, or "" if it is a name. */
export function parseLanguageTag(language) {
  return LANGUAGE_TAG.test(language) && !CAPITALIZED_WORD.test(language) ? language.toLowerCase().replaceAll("_", "-") : "";
}

/** Return the name of `language` in that language. */
export function formatLanguage(language) {
  const tag = parseLanguageTag(language);
  return tag ? getLanguageName(tag, tag) : language || "Default";
}

function getLanguageName(tag, locale) {
  return new Intl.DisplayNames([locale], { type: "language" }).of(tag);
}

/** Return those of `languages` that stand for one of `tags`: in order of the tags, and exact matches first. */
export function matchLanguages(languages, tags) {
  return tags.filter((tag) => LANGUAGE_TAG.test(tag)).flatMap((tag) => {
    const primaryTag = tag.split("-")[0].toLowerCase();
    const spellings = [primaryTag, ...[primaryTag, "en"].map((locale) => getLanguageName(primaryTag, locale).toLowerCase())];
    return [
      ...languages.filter((language) => parseLanguageTag(language) === tag.toLowerCase()),
      ...languages.filter((language) => spellings.includes(language.toLowerCase().split(/[-_]| \(/)[0])),
    ];
  });
}
