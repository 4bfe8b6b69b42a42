// DOM helpers. The page creates all content through them, so labels, advice and file names are never parsed as HTML.

export function getElement(id) {
  return document.getElementById(id);
}

/** Return a new element. Of its `children`, strings become text nodes, and null, "" and false are skipped. */
export function createElement(tagName, attributes, ...children) {
  const element = document.createElement(tagName);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children.filter(Boolean));
  return element;
}

/** Return an `img` element that shows `blob`. */
export function createImage(blob, attributes) {
  const image = createElement("img", { ...attributes, src: URL.createObjectURL(blob) });
  image.onload = image.onerror = () => URL.revokeObjectURL(image.src);
  return image;
}

/** Format `fraction` as a whole percentage, which never reads as impossible or certain. */
export function formatPercent(fraction) {
  if (fraction < 0.01) return "<1%";
  return fraction > 0.99 ? ">99%" : `${Math.round(100 * fraction)}%`;
}

export function formatTime(time) {
  return new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
}
