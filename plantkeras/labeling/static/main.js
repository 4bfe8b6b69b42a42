// The entry point: loads table.json, and connects the commands to their keys and buttons.

import { isChanged } from "./annotations.js";
import { requestJson } from "./api.js";
import { EditHistory } from "./edit-history.js";
import { Filters } from "./filters.js";
import { Grid } from "./grid.js";
import { Palette } from "./palette.js";
import { SaveQueue } from "./save-queue.js";
import { createElement, getElement } from "./web/dom.js";
import { ZoomView } from "./zoom-view.js";

const SAVE_STATUSES = { saving: ["Saving…", "unfamiliar"], saved: ["Saved", "ok"], failed: ["Not saved", "error"] };
const ZOOM_STEP = 1.5;

const table = await requestJson("table.json").catch((error) => {
  showError(`The table could not be loaded (${error.message}). Reload the page.`);
  throw error;
});
const tableUrl = `tables/${table.id}`;
const getRowUrl = (row) => `${tableUrl}/rows/${row.index}`;
let isRenderPending = false;

const saveQueue = new SaveQueue(`${tableUrl}/edits`, showSaveStatus);
const editHistory = new EditHistory(table.rows, (edits) => {
  saveQueue.add(edits);
  grid.refresh();
  scheduleRender();
});
const zoomView = new ZoomView(getRowUrl);
const grid = new Grid({
  getThumbnailUrl: (row) => `${getRowUrl(row)}/thumbnail.jpg`,
  onSelect: scheduleRender,
  onOpen: toggleZoom,
});
const filters = new Filters(table.order.map((index) => table.rows[index]), (rows) => grid.setRows(rows));
const noneButton = createElement("button", { type: "button" }, createElement("kbd", {}, "Z"), createElement("em", {}, "None of these"));
const classPalette = new Palette({
  kind: "class",
  container: getElement("classes"),
  names: table.classes,
  validationUrl: `${tableUrl}/names`,
  onChoose: table.is_multilabel ? toggleLabel : setLabel,
  extraButton: table.is_multilabel ? noneButton : null,
});
const gradePalette = new Palette({
  kind: "grade",
  container: getElement("grades"),
  names: table.grades ?? [],
  keyPrefix: "⇧",
  validationUrl: `${tableUrl}/names`,
  onChoose: setGrade,
});

/** Edit the selected rows. With `advance`, then move the cursor past them, unless none was edited. */
function editSelection(getFields, advance = true) {
  if (editHistory.editRows(grid.selectedRows, getFields) && advance) {
    grid.moveCursor(grid.selection.values().reduce((first, second) => Math.max(first, second)) + 1);
  }
}

function setLabel(name) {
  editSelection(() => ({ labels: [name] }), !table.grades);
}

function toggleLabel(name) {
  const isSet = grid.selectedRows.every((row) => row.labels?.includes(name));
  const getOtherLabels = (row) => (row.labels ?? []).filter((label) => label !== name);
  editSelection((row) => ({ labels: isSet ? getOtherLabels(row) : [...getOtherLabels(row), name].sort() }), false);
}

function clearLabels() {
  if (table.is_multilabel) editSelection(() => ({ labels: [] }), !table.grades);
}

function setGrade(severity) {
  const hasLabels = grid.selectedRows.every((row) => row.labels);
  editSelection((row) => ({ severity, reviewed: row.reviewed || Boolean(row.labels) }), hasLabels);
}

function acceptSuggestion() {
  editSelection((row) => row.suggested && { labels: row.suggested.labels, severity: row.suggested.severity || row.severity });
}

function confirmLabel() {
  if (grid.selectedRows.some((row) => row.labels)) editSelection((row) => row.labels && {});
  else grid.moveCursor(grid.cursor + 1);
}

function excludeImage() {
  editSelection(() => ({ labels: null }));
}

function restoreOriginal() {
  editSelection((row) => ({ ...row.original, reviewed: false }), false);
}

/** Select `rows`, which undo or redo has changed. The filters are cleared if they hide any. */
function revealRows(rows) {
  if (!rows.length) return;
  const targets = new Set(rows);
  if (!targets.isSubsetOf(new Set(grid.rows))) filters.clearFilters();
  const indices = grid.rows.flatMap((row, index) => (targets.has(row) ? index : []));
  grid.moveCursor(indices[0]);
  grid.selectIndices(indices);
}

function toggleZoom() {
  if (zoomView.isOpen) return zoomView.showRow(undefined);
  grid.moveCursor(grid.cursor); // Otherwise an edit would also change selected rows that are out of view.
  zoomView.showRow(grid.rows[grid.cursor], grid.rows[grid.cursor + 1]);
}

/** Call `renderState` once after the current event, however many times its state changes. */
function scheduleRender() {
  if (!isRenderPending) queueMicrotask(renderState);
  isRenderPending = true;
}

function renderState() {
  isRenderPending = false;
  const selected = grid.selectedRows;
  const isSetOnAll = (predicate) => selected.length > 0 && selected.every(predicate);
  const counts = new Map();
  let reviewedCount = 0;
  for (const row of table.rows) {
    reviewedCount += row.reviewed;
    for (const label of row.labels ?? []) counts.set(label, (counts.get(label) ?? 0) + 1);
  }
  classPalette.update((name) => isSetOnAll((row) => row.labels?.includes(name)), counts);
  gradePalette.update((name) => isSetOnAll((row) => row.severity === name));
  noneButton.ariaPressed = isSetOnAll((row) => row.labels?.length === 0);
  filters.addClasses(table.classes);
  if (zoomView.isOpen) zoomView.showRow(grid.rows[grid.cursor], grid.rows[grid.cursor + 1]);

  const changedCount = table.rows.filter((row) => row.reviewed && row.original.labels && isChanged(row)).length;
  const progress = `${reviewedCount.toLocaleString()} of ${table.rows.length.toLocaleString()} reviewed`;
  getElement("progress-text").textContent = progress + (changedCount ? `, ${changedCount.toLocaleString()} changed` : "");
  Object.assign(getElement("progress"), { max: table.rows.length, value: reviewedCount });
  getElement("completion").hidden = reviewedCount < table.rows.length;
  getElement("selection-text").textContent =
    selected.length === 1 ? `Image ${(grid.cursor + 1).toLocaleString()}` : `${selected.length.toLocaleString()} selected`;
  getElement("accept").disabled = !selected.some((row) => row.suggested);
  getElement("confirm").disabled = !selected.some((row) => row.labels);
  getElement("exclude").disabled = !selected.length;
  getElement("restore").disabled = !selected.some((row) => row.reviewed || isChanged(row));
  getElement("undo").disabled = !editHistory.undoStack.length;
  getElement("redo").disabled = !editHistory.redoStack.length;
}

function showSaveStatus(status, message = "") {
  const badge = getElement("save-status");
  [badge.textContent, badge.dataset.status] = SAVE_STATUSES[status];
  showError(message && `The latest changes are not saved. ${message}`);
}

function showError(message) {
  Object.assign(getElement("error"), { textContent: message, hidden: !message });
}

const undo = () => revealRows(editHistory.undo());
const redo = () => revealRows(editHistory.redo());
const showHelp = () => getElement("help").showModal();

/** Return the function that `event` triggers outside a text field, or undefined. */
function findCommand(event) {
  const key = event.key.toLowerCase();
  if (event.altKey) return undefined;
  if (event.ctrlKey || event.metaKey) {
    const selectAll = () => zoomView.isOpen || grid.selectIndices(grid.rows.keys());
    return { z: event.shiftKey ? redo : undo, y: redo, a: selectAll }[key];
  }
  const lineStep = zoomView.isOpen ? 1 : grid.columnCount;
  const step = {
    arrowleft: -1,
    arrowright: 1,
    arrowup: -lineStep,
    arrowdown: lineStep,
    pageup: -grid.pageSize,
    pagedown: grid.pageSize,
    home: -Infinity,
    end: Infinity,
  }[key];
  if (step) return () => grid.moveCursor(grid.cursor + step, event.shiftKey && !zoomView.isOpen);
  if (event.repeat) return () => {}; // A held key would label images that were never seen.
  // `code` names the physical key, so a digit works with Shift and in any keyboard layout.
  const digit = /^(?:Digit|Numpad)(\d)$/.exec(event.code)?.[1];
  if (digit && event.shiftKey && table.grades) return () => gradePalette.chooseByDigit(digit);
  if (digit && (!event.shiftKey || key === digit)) return () => classPalette.chooseByDigit(digit);
  const zoomIn = () => zoomView.isOpen && zoomView.magnify(ZOOM_STEP);
  return {
    a: acceptSuggestion,
    enter: confirmLabel,
    x: excludeImage,
    r: restoreOriginal,
    z: clearLabels,
    u: event.shiftKey ? redo : undo,
    n: () => classPalette.input.focus(),
    g: () => gradePalette.input.focus(),
    " ": toggleZoom,
    escape: () => (zoomView.isOpen ? toggleZoom() : grid.moveCursor(grid.cursor)),
    "+": zoomIn,
    "=": zoomIn,
    "-": () => zoomView.isOpen && zoomView.magnify(1 / ZOOM_STEP),
    "?": showHelp,
  }[key];
}

function handleKeyDown(event) {
  const { target, key } = event;
  if (getElement("help").open) return;
  if (target.matches("input, select")) {
    if (key === "Escape" || (key === "Enter" && target.id === "search")) getElement("grid").focus();
    return;
  }
  const command = target.matches("button") && (key === "Enter" || key === " ") ? undefined : findCommand(event);
  if (!command) return;
  event.preventDefault();
  command();
}

const BUTTON_COMMANDS = {
  accept: acceptSuggestion,
  confirm: confirmLabel,
  exclude: excludeImage,
  restore: restoreOriginal,
  undo,
  redo,
  "help-button": showHelp,
  "zoom-button": toggleZoom,
};
for (const [id, command] of Object.entries(BUTTON_COMMANDS)) getElement(id).onclick = command;
noneButton.onclick = clearLabels;
getElement("card-size").oninput = () => grid.updateLayout();
getElement("card-size").onpointerup = () => getElement("grid").focus();
addEventListener("keydown", handleKeyDown);
// A clicked button must not take the focus, or the next Enter or Space would activate it again.
addEventListener("mousedown", (event) => event.target.closest?.("button") && event.preventDefault());

document.title = `Review ${table.name}`;
getElement("title").textContent = table.name;
getElement("output-path").textContent = table.output_path;
getElement("train-command").textContent = table.train_command;
getElement("grade-section").hidden = !table.grades;
getElement("accept").hidden = !table.rows.some((row) => row.suggested);
document.querySelector("main").hidden = false;
filters.applyFilters();
grid.moveCursor(grid.rows.findIndex((row) => !row.reviewed));
getElement("grid").focus();
