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

/** Format `percent` to one decimal as `predict` does. `toFixed` alone rounds exact ties up, and Python to even. */
export function formatPercent(percent) {
  return `${((4 * percent) % 2 === 1 ? Math.round(5 * percent) / 5 : percent).toFixed(1)}%`;
}

/** Format `probability` as a percentage that never reads as impossible or certain. */
export function formatProbability(probability) {
  return probability < 0.001 ? "<0.1%" : formatPercent(100 * Math.min(probability, 0.999));
}

export function formatTime(time) {
  return new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
}
