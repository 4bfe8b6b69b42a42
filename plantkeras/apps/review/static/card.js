// The preview and the caption of one row, in the grid and in the zoom view.

import { disagreesWithModel, formatLabels, getFileName, isChanged, isExcluded } from "./annotations.js";
import { RETRY_MILLISECONDS } from "./api.js";
import { createElement, formatProbability } from "./web/dom.js";

/** Return an element that shows the image at `url`, or the server's reason why it cannot. */
export function createPreview(url) {
  const image = createElement("img", { src: url, alt: "", draggable: false, decoding: "async" });
  const preview = createElement("div", { class: "preview" }, image);
  image.onerror = async () => {
    if (!image.isConnected || !image.src) return;
    const { detail } = await fetch(url).then((response) => response.json()).catch(() => ({}));
    if (detail) preview.replaceChildren(createElement("p", { class: "muted" }, detail));
    else setTimeout(() => image.isConnected && (image.src = url), RETRY_MILLISECONDS); // The server is down.
  };
  return preview;
}

export function createCaption(row) {
  const label = row.labels
    ? createText(formatLabels(row.labels), "label")
    : createText(row.reviewed ? "No label" : "Unlabeled", "label missing");
  const grade = row.labels && row.severity && createBadge(`Grade ${row.severity}`, "unfamiliar");
  return createElement(
    "div",
    { class: "caption" },
    createElement("p", {}, label, grade),
    createSuggestion(row),
    createElement(
      "p",
      { class: "muted" },
      createElement("span", { class: "truncated file-name", title: row.path }, getFileName(row)),
      createStateBadge(row),
    ),
  );
}

function createSuggestion(row) {
  if (!row.suggested) return null;
  const { labels, severity } = row.suggested;
  return createElement(
    "p",
    { class: `suggestion muted${disagreesWithModel(row) ? " differs" : ""}` },
    createText(`Model: ${formatLabels(labels)}${severity && `, grade ${severity}`}`),
    row.confidence !== null && createElement("span", { class: "percent" }, formatProbability(row.confidence)),
  );
}

function createStateBadge(row) {
  if (row.hasConflict) return createBadge("Conflict", "error");
  if (isExcluded(row)) return createBadge("Excluded", "error");
  if (!row.reviewed) return row.exclusion_reason && createBadge("Not used", "error", row.exclusion_reason);
  if (!row.original.labels) return createBadge("Labeled", "ok");
  if (!isChanged(row)) return createBadge("Kept", "ok");
  return createBadge("Changed", "uncertain", `Originally ${formatLabels(row.original.labels)} ${row.original.severity}`);
}

/** Return a span of `text`, whose lines may also break after underscores. */
export function createText(text, className = "") {
  const parts = text.split(/(?<=_)(?!_)/).flatMap((part) => [part, createElement("wbr", {})]);
  return createElement("span", { class: `name ${className}`, title: text, dir: "auto" }, ...parts);
}

function createBadge(text, status, title = text) {
  return createElement("span", { class: "badge", "data-status": status, title }, text);
}
