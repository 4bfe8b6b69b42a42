// The badge and the banners that say whether every edit is in the saved table.

import { getElement } from "./web/dom.js";

/** `errorMessage` is why the last request failed, or "". `isDurable` is whether the browser has stored the edits. */
export function renderSaveStatus({ pending, conflicts, errorMessage, isDurable, isComplete }) {
  let status = ["Saved", "ok"];
  if (conflicts.length) status = ["Conflict", "error"];
  if (pending.length) status = errorMessage ? ["Not saved", "error"] : ["Saving…", "unfamiliar"];
  setText("save-status", status[0]);
  getElement("save-status").dataset.status = status[1];

  const advice = isDurable ? "This browser keeps them, and retries." : "Keep this page open: the browser cannot store them.";
  setText("error", errorMessage && pending.length ? `The latest changes are not saved. ${errorMessage} ${advice}` : errorMessage);
  getElement("error").hidden = !errorMessage;
  const count = conflicts.length.toLocaleString();
  setText("conflict-text", `${count} conflicting ${conflicts.length === 1 ? "change is" : "changes are"} not saved.`);
  getElement("conflict-banner").hidden = !conflicts.length;
  getElement("completion").hidden = !isComplete || status[0] !== "Saved";
}

/** A screen reader announces a live region again whenever its text is assigned. */
function setText(id, text) {
  if (getElement(id).textContent !== text) getElement(id).textContent = text;
}
