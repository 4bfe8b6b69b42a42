// Offline use: the service worker, its updates, and the install button.

import { getElement } from "./dom.js";

/** Only WebKit on Apple's devices defines `standalone`. It is true in an app on the Home Screen. */
export const IS_SAFARI = "standalone" in navigator;

/** Offer to install the app whenever the browser allows it. Safari never does, so it gets instructions. */
export function enableInstallation() {
  getElement("safari-notice").hidden = !IS_SAFARI || navigator.standalone;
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
  onResume(checkForUpdate);
  checkForUpdate();
}

/** Keep the app cached, and show whether it works offline. A browser can evict the cache at any time. */
export function enableOfflineUse() {
  const status = getElement("offline-status");
  if (!navigator.serviceWorker) {
    status.textContent = "Offline use needs HTTPS, and may be disabled in a private window.";
    return;
  }
  let checkCount = 0;
  async function checkCache() {
    const checkNumber = ++checkCount;
    status.textContent = "Saving for offline use…";
    const isCached = await cacheApp().catch(() => false);
    if (checkNumber !== checkCount) return;
    status.textContent = isCached
      ? "Ready to work offline."
      : "Not saved for offline use. Check the connection and free storage, then reload. If the site is being updated, wait a few minutes first.";
    if (isCached) navigator.storage?.persist?.(); // Otherwise the browser may evict the cache and the history.
  }
  onResume(checkCache);
  navigator.serviceWorker.addEventListener("controllerchange", checkCache);
  checkCache();
}

/** Call `listener` whenever the page becomes visible or goes online. */
export function onResume(listener) {
  addEventListener("online", listener);
  document.addEventListener("visibilitychange", () => document.hidden || listener());
}

/** Have the service worker fetch every file that its cache lacks, and return whether it now has them all. */
async function cacheApp() {
  const registration = await navigator.serviceWorker.register("service-worker.js");
  const worker = registration.active ?? registration.waiting ?? registration.installing;
  while (worker.state !== "activated") {
    if (worker.state === "redundant") return false;
    await new Promise((resolve) => worker.addEventListener("statechange", resolve, { once: true }));
  }
  const { port1, port2 } = new MessageChannel();
  worker.postMessage(null, [port2]);
  return new Promise((resolve) => (port1.onmessage = ({ data }) => resolve(data)));
}
