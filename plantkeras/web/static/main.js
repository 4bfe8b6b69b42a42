// The entry point: loads app.json and the model, and connects the controls.

import { Advice, formatLanguage } from "./advice.js";
import { createElement, getElement } from "./dom.js";
import { addDiagnosis } from "./history-store.js";
import { HistoryView } from "./history-view.js";
import { enableInstallButton, enableOfflineUse, watchForUpdates } from "./installation.js";
import { renderResult } from "./result-view.js";

const LANGUAGE_KEY = "plantkeras language";
const IMAGE_SOURCES = ["camera", "file"];

let config, advice, historyView, worker, shownDiagnosis;
let hasUserInteracted = false;

/** Send `request` to the inference worker, and return its result. Only one request may be pending. */
function callWorker(request) {
  return new Promise((resolve, reject) => {
    worker.onerror = (event) => reject(new Error(event.message ?? "a script failed to load"));
    worker.onmessage = ({ data }) => {
      if ("loadedBytes" in data) showDownloadProgress(data.loadedBytes);
      else if ("error" in data) reject(new Error(data.error));
      else resolve(data.result);
    };
    worker.postMessage(request);
  });
}

function showDownloadProgress(loadedBytes) {
  Object.assign(getElement("progress"), { max: config.device.byte_count, value: loadedBytes });
}

/** Announce `text`. While `isBusy`, a progress bar shows and no image can be chosen. */
function setActivity(text, isBusy) {
  getElement("activity-text").textContent = text;
  getElement("progress").hidden = !isBusy;
  getElement("progress").removeAttribute("value");
  for (const source of IMAGE_SOURCES) {
    getElement(`${source}-button`).disabled = getElement(`${source}-input`).disabled = isBusy;
  }
}

/** Show `diagnosis` and move the focus to it, or show the introduction if it is null. */
function showDiagnosis(diagnosis) {
  const card = getElement("result");
  shownDiagnosis = diagnosis;
  getElement("introduction").hidden = Boolean(diagnosis);
  card.hidden = !diagnosis;
  if (!diagnosis) return;
  renderResult(card, diagnosis, advice);
  card.querySelector("h2").focus({ preventScroll: true });
  scrollTo(0, 0);
}

function showError(reason, path) {
  showDiagnosis({ time: Date.now(), prediction: { path, status: "error", reason } });
}

async function diagnoseImage(file) {
  hasUserInteracted = true;
  setActivity("Checking the image…", true);
  getElement("result").hidden = true;
  let warning = "";
  try {
    const diagnosis = { time: Date.now(), model: config.model_name, ...(await callWorker({ file })) };
    showDiagnosis(diagnosis);
    await addDiagnosis(diagnosis).catch(() => {
      warning = "This result could not be saved to the history. The storage is full or blocked.";
    });
    await historyView.render();
  } catch (error) {
    showError(error.message, file.name);
  }
  setActivity(warning, false);
}

function connectImageInputs() {
  for (const source of IMAGE_SOURCES) {
    const input = getElement(`${source}-input`);
    getElement(`${source}-button`).onclick = () => input.click();
    input.onchange = async () => {
      if (input.files.length) await diagnoseImage(input.files[0]);
      input.value = ""; // So that choosing the same file again fires the event.
    };
  }
}

/** Return localStorage, or null if the browser blocks it. */
function getLocalStorage() {
  try {
    return localStorage;
  } catch {
    return null;
  }
}

function connectLanguageSelector() {
  const selector = getElement("language");
  selector.append(...advice.languages.map((value) => createElement("option", { value }, formatLanguage(value))));
  selector.value = advice.language;
  selector.hidden = advice.languages.length < 2;
  selector.onchange = () => {
    advice.language = selector.value;
    if (shownDiagnosis) renderResult(getElement("result"), shownDiagnosis, advice);
    historyView.render();
    getLocalStorage()?.setItem(LANGUAGE_KEY, advice.language);
  };
}

function connectModelCard() {
  const dialog = getElement("model-card");
  getElement("model-card-button").hidden = !config.model_card;
  getElement("model-card-button").onclick = () => {
    dialog.querySelector("iframe").src ||= config.model_card;
    dialog.showModal();
  };
  getElement("model-card-close").onclick = () => dialog.close();
}

/** Switch to the new export at once, unless that would interrupt the user. */
function applyUpdate() {
  if (hasUserInteracted) getElement("update").hidden = false;
  else location.reload();
}

async function startApp() {
  const response = await fetch("app.json", { cache: "no-cache" });
  if (!response.ok) throw new Error(`app.json returned HTTP ${response.status}`);
  config = await response.json();
  advice = new Advice(config.advice, getLocalStorage()?.getItem(LANGUAGE_KEY));
  historyView = new HistoryView(advice, {
    onSelect: showDiagnosis,
    onClear() {
      showDiagnosis(null);
      getElement("camera-button").focus();
    },
  });
  getElement("privacy").textContent = config.device
    ? "Images never leave this device."
    : "Images are sent to this server, which does not store them.";
  connectLanguageSelector();
  connectModelCard();
  connectImageInputs();
  historyView.render();

  setActivity("Loading the model…", true);
  worker = new Worker("inference-worker.js", { type: "module" });
  await callWorker({ config });
  setActivity("", false);
  if (config.device) enableOfflineUse(); // After the model's download, which the HTTP cache then spares it.
}

addEventListener("click", () => (hasUserInteracted = true));
getElement("reload").onclick = () => location.reload();
enableInstallButton();
watchForUpdates(applyUpdate);
startApp().catch((error) => {
  advice ??= new Advice([]);
  getElement("activity").hidden = true;
  showError(`the model could not be loaded (${error.message}). Check the connection, then reload the page`);
});
