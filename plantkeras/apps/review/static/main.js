// The entry point: loads table.json, and connects the commands to their keys and buttons.

import { isChanged } from "./annotations.js";
import { describeError, requestJson } from "./api.js";
import { showConflicts } from "./conflict-dialog.js";
import { EditHistory } from "./edit-history.js";
import { EditStorage } from "./edit-storage.js";
import { Filters } from "./filters.js";
import { Grid } from "./grid.js";
import { bindButton, getDigit, getKeyName } from "./input.js";
import { getToggleChanges } from "./label-toggle.js";
import { Palette } from "./palette.js";
import { RowStore } from "./row-store.js";
import { renderSaveStatus } from "./save-status.js";
import { Synchronizer } from "./sync.js";
import { getElement } from "./web/dom.js";
import { ZoomView } from "./zoom-view.js";

const ZOOM_STEP = 1.5;

const table = await requestJson("table.json").catch((error) => {
  const textContent = `The table could not be loaded. ${describeError(error)} Then reload this page.`;
  Object.assign(getElement("load-error"), { textContent, hidden: false });
  throw error;
});
const storage = await EditStorage.open(table.output_path);
const isMultilabel = table.task === "multilabel";
const tableUrl = `tables/${table.id}`;
const getRowUrl = (row) => `${tableUrl}/rows/${row.index}`;
const getThumbnailUrl = (row) => `${getRowUrl(row)}/thumbnail.jpg`;
// With grades, a label key does not advance. Another page's first grade must not change that in this one.
let usesGrades = table.has_grades;
let isRenderPending = false;
let isComplete = false;

const store = new RowStore(table.rows, storage, (externallyChangedRows) => {
  grid.deselectRows(externallyChangedRows);
  grid.refresh();
  scheduleRender();
});
const synchronizer = new Synchronizer({ url: `${tableUrl}/edits`, cursor: table.cursor, store, storage, onResponse: handleResponse });
const editHistory = new EditHistory((updates) => {
  store.addEdits(updates);
  synchronizer.requestSync();
});
const zoomView = new ZoomView(getRowUrl);
const filters = new Filters(table.order.map((index) => table.rows[index]), (rows) => grid.setRows(rows));
const grid = new Grid({
  getThumbnailUrl,
  createPredicate: () => filters.createPredicate(),
  onSelect: scheduleRender,
  onOpen: toggleZoom,
});
const classPalette = createPalette("class", "classes", isMultilabel ? toggleLabel : setLabel);
const gradePalette = createPalette("grade", "grades", setGrade, "⇧");

/** `applyName(name, rows)` edits `rows`, which default to the selection. */
function createPalette(kind, containerId, applyName, keyPrefix) {
  const addName = async (text) => {
    const rows = grid.selectedRows; // The selection may change before the response arrives.
    const response = await requestJson(`${tableUrl}/names`, { kind, name: text });
    addNames(response);
    applyName(response.name, rows);
  };
  return new Palette({ kind, container: getElement(containerId), keyPrefix, onChoose: applyName, onAdd: addName });
}

function addNames({ classes, grades }) {
  classPalette.addNames(classes);
  gradePalette.addNames(grades);
  filters.addClasses([...classPalette.keys.keys()]);
}

function handleResponse(response) {
  if (response) addNames(response);
  showSaveStatus();
  // The server was restarted with another --task.
  if (response && response.task !== table.task && !store.pending.length) location.reload();
}

/** Edit `rows`. With `advance`, then move the cursor past them, unless none was edited or they are not selected. */
function editRows(rows, getChanges, advance = true) {
  if (editHistory.editRows(rows, getChanges) && advance && grid.selectedRows[0] === rows[0]) {
    grid.moveCursor(grid.selection.values().reduce((first, second) => Math.max(first, second)) + 1);
  }
}

function setLabel(name, rows = grid.selectedRows) {
  editRows(rows, () => ({ labels: [name], reviewed: true }), !usesGrades);
}

function toggleLabel(name, rows = grid.selectedRows) {
  const isAdded = !rows.every((row) => row.labels?.includes(name));
  editRows(rows, (row) => getToggleChanges(row, name, isAdded), false);
}

function clearLabels() {
  if (isMultilabel) editRows(grid.selectedRows, () => ({ labels: [], reviewed: true }), !usesGrades);
}

function setGrade(severity, rows = grid.selectedRows) {
  usesGrades = true;
  editRows(rows, (row) => (row.labels ? { severity, reviewed: true } : { severity }), rows.every((row) => row.labels));
}

function acceptSuggestion() {
  editRows(grid.selectedRows, ({ suggested, severity }) => {
    const grade = !severity && suggested?.severity ? { severity: suggested.severity } : {};
    return suggested && { labels: suggested.labels, reviewed: true, ...grade };
  });
}

function confirmLabel() {
  const rows = grid.selectedRows;
  if (rows.some((row) => row.labels)) editRows(rows, ({ labels }) => labels && { labels, reviewed: true });
  else grid.moveCursor(grid.cursor + 1);
}

function excludeImage() {
  editRows(grid.selectedRows, () => ({ labels: null, reviewed: true }));
}

function restoreOriginal() {
  editRows(grid.selectedRows, (row) => ({ ...row.original, reviewed: false }), false);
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
  getElement("grades").hidden = !usesGrades;
  getElement("no-labels").ariaPressed = isSetOnAll((row) => row.labels?.length === 0);
  if (zoomView.isOpen) zoomView.showRow(grid.rows[grid.cursor], grid.rows[grid.cursor + 1]);

  const changedCount = table.rows.filter((row) => row.reviewed && row.original.labels && isChanged(row)).length;
  const progress = `${reviewedCount.toLocaleString()} of ${table.rows.length.toLocaleString()} reviewed`;
  getElement("progress-text").textContent = progress + (changedCount ? `, ${changedCount.toLocaleString()} changed` : "");
  Object.assign(getElement("progress"), { max: table.rows.length, value: reviewedCount });
  isComplete = reviewedCount === table.rows.length;
  showSaveStatus();
  getElement("selection-text").textContent =
    selected.length === 1 ? `Image ${(grid.cursor + 1).toLocaleString()}` : `${selected.length.toLocaleString()} selected`;
  getElement("accept").disabled = !selected.some((row) => row.suggested);
  getElement("confirm").disabled = !selected.some((row) => row.labels);
  getElement("exclude").disabled = !selected.length;
  getElement("restore").disabled = !selected.some((row) => row.reviewed || isChanged(row));
  getElement("undo").disabled = !editHistory.undoStack.length;
  getElement("redo").disabled = !editHistory.redoStack.length;
}

function showSaveStatus() {
  const { pending, conflicts } = store;
  renderSaveStatus({ pending, conflicts, errorMessage: synchronizer.errorMessage, isDurable: storage.isDurable, isComplete });
}

const undo = () => revealRows(editHistory.undo());
const redo = () => revealRows(editHistory.redo());
const resolveConflicts = () => showConflicts(store, { getThumbnailUrl, applyUpdates: (updates) => editHistory.addStep(updates) });
const showHelp = () => getElement("help").showModal();

/** Return the function that `event` triggers outside a text field, or undefined. */
function findCommand(event) {
  const key = getKeyName(event);
  if (event.altKey) return undefined;
  if (event.ctrlKey || event.metaKey) {
    const selectAll = () => zoomView.isOpen || grid.selectMatches(grid.rows.keys());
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
  const digit = getDigit(event);
  if (digit && event.shiftKey && usesGrades) return () => gradePalette.chooseByDigit(digit);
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
    c: () => store.conflicts.length && resolveConflicts(),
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
  if (document.querySelector("dialog[open]")) return;
  if (target.matches("input, select")) {
    const returnsToGrid = key === "Escape" || (key === "Enter" && !target.form);
    if (returnsToGrid) getElement("grid").focus();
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
  "no-labels": clearLabels,
  "conflict-button": resolveConflicts,
  "help-button": showHelp,
  "zoom-button": toggleZoom,
};
for (const [id, command] of Object.entries(BUTTON_COMMANDS)) bindButton(getElement(id), command);
getElement("undo").onclick = undo;
getElement("redo").onclick = redo;
getElement("card-size").oninput = () => grid.updateLayout();
getElement("card-size").onpointerup = () => getElement("grid").focus();
addEventListener("keydown", handleKeyDown);
// A clicked button must not take the focus, or the next Enter or Space would activate it again.
addEventListener("mousedown", (event) => event.target.closest?.("button") && event.preventDefault());

document.title = `Review ${table.name}`;
getElement("title").textContent = table.name;
getElement("output-path").textContent = table.output_path;
getElement("train-command").textContent = table.train_command;
getElement("grade-section").hidden = table.task === "severity";
getElement("no-labels").hidden = !isMultilabel;
getElement("classes").style.setProperty("--count-width", `${table.rows.length.toLocaleString().length}ch`);
getElement("accept").hidden = !table.rows.some((row) => row.suggested);
document.querySelector("main").hidden = false;
addNames(table);
await synchronizer.adoptEdits();
filters.applyFilters();
grid.moveCursor(grid.rows.findIndex((row) => !row.reviewed));
getElement("grid").focus();
synchronizer.run();
