// Offline use: the service worker, its updates, and the install button.

import { getElement } from "./dom.js";

/** Offer to install the app whenever the browser allows it. */
export function enableInstallButton() {
  const button = getElement("install");
  addEventListener("beforeinstallprompt", (event) => {
    button.hidden = false;
    button.onclick = () => {
      button.hidden = true;
      event.prompt();
    };
  });
}

/** Call `onUpdate` when a new export has replaced the cached one. */
export function watchForUpdates(onUpdate) {
  const container = navigator.serviceWorker;
  if (!container) return;
  let hasController = Boolean(container.controller);
  container.addEventListener("controllerchange", () => {
    if (hasController) onUpdate();
    hasController = true;
  });
  // Browsers check on navigation, but an installed app can stay open for weeks.
  const checkForUpdate = async () => (await container.getRegistration())?.update().catch(() => {});
  addEventListener("online", checkForUpdate);
  document.addEventListener("visibilitychange", () => document.hidden || checkForUpdate());
  checkForUpdate();
}

/** Cache the app, and show whether it now works offline. */
export async function enableOfflineUse() {
  const status = getElement("offline-status");
  if (!navigator.serviceWorker) {
    status.textContent = "Offline use needs HTTPS, and may be disabled in a private window.";
    return;
  }
  try {
    status.textContent = "Saving for offline use…";
    const registration = await navigator.serviceWorker.register("service-worker.js");
    await waitForActivation(registration.active ?? registration.waiting ?? registration.installing);
    status.textContent = "Ready to work offline.";
    navigator.storage?.persist?.(); // Otherwise the browser may evict the cache and the history.
  } catch {
    status.textContent = "Not saved for offline use. Check the connection and free storage, then reload.";
  }
}

async function waitForActivation(worker) {
  while (worker.state !== "activated") {
    if (worker.state === "redundant") throw new Error("the service worker failed to install");
    await new Promise((resolve) => worker.addEventListener("statechange", resolve, { once: true }));
  }
}
