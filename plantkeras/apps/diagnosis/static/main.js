// The entry point: loads app.json and the model, and connects the controls.

import { Advice } from "./advice.js";
import { loadDeviceModel } from "./device-model.js";
import { createDiagnosis, formatModel } from "./diagnosis.js";
import { createElement, getElement } from "./dom.js";
import { Failure } from "./failure.js";
import { addDiagnosis } from "./history-store.js";
import { HistoryView } from "./history-view.js";
import { requestJson } from "./http.js";
import { enableInstallation, enableOfflineUse, onResume, watchForUpdates } from "./installation.js";
import { formatLanguage, matchLanguages } from "./languages.js";
import { renderResult } from "./result-view.js";
import { predictOnServer } from "./server-model.js";

const LANGUAGE_KEY = "plantkeras language";
const IMAGE_SOURCES = ["camera", "file"];
const DEFAULT_NEXT_STEP = "Close other apps and tabs to free memory, then reload the page. If this goes on, update the browser.";

let config, predictOnDevice, shownDiagnosis;
let language = getLocalStorage()?.getItem(LANGUAGE_KEY) ?? undefined;
let hasUserInteracted = false;

const getAdvice = (diagnosis) => new Advice(diagnosis.advice ?? [], language);
const historyView = new HistoryView({
  getAdvice,
  onSelect: showDiagnosis,
  onClear() {
    showDiagnosis(null);
    getElement("camera-button").focus();
  },
});

/** Announce `text`. While `isBusy`, a progress bar shows and no image can be chosen. `onCancel` adds a button. */
function setActivity(text, isBusy, onCancel = null) {
  getElement("activity-text").textContent = text;
  getElement("progress").hidden = !isBusy;
  getElement("progress").removeAttribute("value");
  Object.assign(getElement("cancel"), { hidden: !onCancel, onclick: onCancel });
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
  renderResult(card, diagnosis, getAdvice(diagnosis));
  card.querySelector("h2").focus({ preventScroll: true });
  scrollTo(0, 0);
}

/** Show `error` and its next step. Without a `file`, the page has failed to start, and only a reload can retry. */
function showFailure(error, file) {
  const { message, nextStep, action } = error.nextStep ? error : new Failure(`the page failed: ${error.message}`, DEFAULT_NEXT_STEP, "reload");
  const retry = { text: "Try again", run: file ? () => diagnoseImage(file) : () => location.reload() };
  const actions = { retry, reload: { text: "Reload the page", run: () => location.reload() } };
  const prediction = { path: file?.name, status: "error", reason: message };
  showDiagnosis({ ...(file ? createDiagnosis(config, prediction) : { prediction }), nextStep, action: actions[action] });
}

/** Return the diagnosis of `file` by the server, which may have restarted with another model since the page loaded. */
async function diagnoseOnServer(file, controller) {
  const { prediction, preview, configVersion } = await predictOnServer(file, controller);
  if (configVersion !== config.version) await loadConfig(controller);
  if (configVersion && configVersion !== config.version) {
    throw new Failure("the server changed its model during the check", "Try again.", "retry");
  }
  return createDiagnosis(config, prediction, preview);
}

async function diagnoseOnDevice(file) {
  const { prediction, preview } = await predictOnDevice(file);
  return createDiagnosis(config, prediction, preview);
}

async function diagnoseImage(file) {
  const controller = new AbortController();
  const cancelRequest = () => controller.abort(new Failure("the check was canceled", "Try again, or choose another image.", "retry"));
  hasUserInteracted = true;
  setActivity("Checking the image…", true, config.device ? null : cancelRequest);
  getElement("result").hidden = true;
  let warning = "";
  try {
    const diagnosis = await (config.device ? diagnoseOnDevice(file) : diagnoseOnServer(file, controller));
    showDiagnosis(diagnosis);
    await addDiagnosis(diagnosis).catch(() => {
      warning = "This result could not be saved to the history. Free some storage, or leave the private window.";
    });
    await historyView.render();
  } catch (error) {
    showFailure(error, file);
  }
  setActivity(warning, false);
}

function connectImageInputs() {
  for (const source of IMAGE_SOURCES) {
    const input = getElement(`${source}-input`);
    getElement(`${source}-button`).onclick = () => input.click();
    input.onchange = () => {
      const [file] = input.files;
      input.value = ""; // So that choosing the same file again fires the event.
      if (file) diagnoseImage(file);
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

/** Offer the languages of `config`, and select the user's choice, or else the browser's, or else the first. */
function updateLanguageSelector() {
  const languages = [...new Set(config.advice.map((entry) => entry.language))];
  if (!languages.includes(language)) [language] = [...matchLanguages(languages, navigator.languages), ...languages];
  const selector = getElement("language");
  selector.replaceChildren(...languages.map((value) => createElement("option", { value }, formatLanguage(value))));
  Object.assign(selector, { value: language, hidden: languages.length < 2 });
}

function changeLanguage({ target }) {
  language = target.value;
  if (shownDiagnosis) renderResult(getElement("result"), shownDiagnosis, getAdvice(shownDiagnosis));
  historyView.render();
  getLocalStorage()?.setItem(LANGUAGE_KEY, language);
}

/** Load app.json, and show its model's name and languages. */
async function loadConfig(controller) {
  const { content } = await requestJson("app.json", "model_name", { cache: "no-cache", controller });
  if (config && content.version === config.version) return;
  config = content;
  getElement("model-name").textContent = `Model: ${formatModel(config.model_name, config.model_id)}`;
  getElement("privacy").textContent = config.device
    ? "Images never leave this device."
    : "Images are sent to this server, which does not store them.";
  getElement("model-card-button").hidden = !config.model_card;
  updateLanguageSelector();
}

/** Follow a server to its present model. The next image reports any failure. */
async function refreshConfig() {
  if (config && !config.device) await loadConfig().catch(() => {});
}

async function showModelCard() {
  const dialog = getElement("model-card");
  // A new frame, because a new `src` would add an entry to the browser's history.
  const replaceFrame = (attributes) => dialog.querySelector("iframe").replaceWith(createElement("iframe", { title: "Model card", ...attributes }));
  replaceFrame({});
  dialog.showModal();
  await refreshConfig();
  if (config.model_card) replaceFrame({ src: config.model_card });
  else dialog.close();
}

/** Switch to the new export at once, unless that would interrupt the user. */
function applyUpdate() {
  if (hasUserInteracted) getElement("update").hidden = false;
  else location.reload();
}

async function startApp() {
  try {
    await loadConfig().finally(() => historyView.render());
    if (config.device) {
      setActivity("Loading the model…", true);
      predictOnDevice = await loadDeviceModel(config.device, (fraction) => (getElement("progress").value = fraction));
      enableOfflineUse(); // After the model's download, which the HTTP cache then spares it.
    }
    setActivity("", false);
  } catch (error) {
    getElement("activity").hidden = true;
    showFailure(error);
  }
}

addEventListener("click", () => (hasUserInteracted = true));
getElement("reload").onclick = () => location.reload();
getElement("language").onchange = changeLanguage;
getElement("model-card-button").onclick = showModelCard;
getElement("model-card-close").onclick = () => getElement("model-card").close();
connectImageInputs();
enableInstallation();
watchForUpdates(applyUpdate);
onResume(refreshConfig);
startApp();
