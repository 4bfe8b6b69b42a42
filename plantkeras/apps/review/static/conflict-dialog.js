// Lists the edits that the server refused, each beside the saved value, for the user to choose.

import { formatLabels, getFileName, isExcluded, pickFields } from "./annotations.js";
import { createPreview, createText } from "./card.js";
import { bindButton } from "./input.js";
import { createElement, getElement } from "./web/dom.js";

const MAX_ITEM_COUNT = 100;

/** Open the dialog for the conflicts in `store`. `applyUpdates(updates)` makes edits, as in `EditHistory`. */
export function showConflicts(store, { getThumbnailUrl, applyUpdates }) {
  // The list stays as it is while it is open, so that no button moves. A choice replaces only the values that it shows.
  const items = store.conflicts.map((conflict) => {
    const row = store.getRow(conflict.row_id);
    return { conflict, row, saved: { ...row } };
  });
  const resolveItems = (chosenItems, usesMine) => {
    const unresolved = chosenItems.filter(({ conflict, isResolved }) => !isResolved && !(usesMine && conflict.detail));
    const createUpdate = ({ conflict: { changes }, row, saved }) => ({ row, changes, previous: pickFields(saved, changes) });
    if (usesMine) applyUpdates(unresolved.map(createUpdate));
    store.removeConflicts(unresolved.map(({ conflict }) => conflict));
    for (const item of unresolved) {
      item.isResolved = true;
      for (const button of item.buttons ?? []) button.disabled = true;
      item.buttons?.[Number(usesMine)].setAttribute("aria-pressed", true);
    }
    if (items.every((item) => item.isResolved)) getElement("conflicts").close();
  };
  const createItem = (item) => {
    const { conflict, row, saved } = item;
    item.buttons = [["Keep saved", saved], ["Use mine", { ...saved, ...conflict.changes }]].map(([action, annotation], index) => {
      const button = createElement("button", { type: "button" }, `${action}:`, createText(formatAnnotation(annotation)));
      bindButton(button, () => resolveItems([item], index === 1));
      return button;
    });
    item.buttons[1].disabled = Boolean(conflict.detail);
    const detail = conflict.detail && createElement("p", { class: "detail" }, conflict.detail);
    const name = createElement("p", { class: "muted truncated", title: row.path }, getFileName(row));
    return createElement("li", {}, createPreview(getThumbnailUrl(row)), createElement("div", {}, name, ...item.buttons, detail));
  };
  getElement("conflict-list").replaceChildren(...items.slice(0, MAX_ITEM_COUNT).map(createItem));
  getElement("conflict-count").textContent = `${Math.min(items.length, MAX_ITEM_COUNT)} of ${items.length.toLocaleString()} shown`;
  getElement("conflict-count").hidden = items.length <= MAX_ITEM_COUNT;
  bindButton(getElement("keep-all"), () => resolveItems(items, false));
  bindButton(getElement("use-all"), () => resolveItems(items, true));
  getElement("conflicts").showModal();
}

function formatAnnotation(row) {
  const label = row.labels ? formatLabels(row.labels) : isExcluded(row) ? "excluded" : "unlabeled";
  return label + (row.severity && `, grade ${row.severity}`) + (row.labels && !row.reviewed ? " (not reviewed)" : "");
}
