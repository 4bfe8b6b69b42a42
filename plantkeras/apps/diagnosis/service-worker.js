// The service worker of the offline app. The export prepends VERSION, and FILES: a {url, integrity, marker} for each file.

const CACHE_PREFIX = `plantkeras ${self.registration.scope} `; // Apps at other paths share this origin's caches.
const CACHE_NAME = CACHE_PREFIX + VERSION;
const EVICTED_PAGE = `<!doctype html><html lang="en"><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1"><meta name="color-scheme" content="light dark">
<title>Leaf diagnosis</title><body style="margin: 1.5rem; font: 1rem/1.45 system-ui, sans-serif">
<h1>No offline copy</h1><p>The browser has deleted the saved copy of this app, usually to free storage.
Connect to the internet, then <a href="">open it again</a>.`;

/** Cache every file that is missing. Throw if one is unavailable, or differs from this version's. */
async function cacheFiles() {
  const cache = await caches.open(CACHE_NAME);
  for (const file of FILES) {
    if (await cache.match(file.url, { ignoreVary: true })) continue;
    // An earlier version or the page itself may have loaded it already.
    const response = (await caches.match(file.url)) ?? (await fetchFile(file, "default").catch(() => fetchFile(file, "reload")));
    await cache.put(file.url, response);
  }
}

async function fetchFile({ url, integrity, marker }, cache) {
  const response = await fetch(url, { integrity, cache });
  if (!response.ok) throw new Error(`${url} returned HTTP ${response.status}`);
  if (marker && !(await response.clone().text()).includes(marker)) throw new Error(`${url} is truncated or of another version`);
  return response;
}

async function deleteOtherVersions() {
  const names = (await caches.keys()).filter((name) => name.startsWith(CACHE_PREFIX) && name !== CACHE_NAME);
  await Promise.all(names.map((name) => caches.delete(name)));
  await self.clients.claim();
}

async function getResponse(request) {
  const url = request.url.split(/[?#]/)[0] === self.registration.scope ? "index.html" : request.url;
  const cached = await caches.match(url, { cacheName: CACHE_NAME, ignoreSearch: true, ignoreVary: true });
  // A copy, because a navigation rejects a response that the host redirected, such as from /index.html to /.
  if (cached) return new Response(cached.body, cached);
  return fetch(request).catch(() =>
    request.mode === "navigate" ? new Response(EVICTED_PAGE, { headers: { "Content-Type": "text/html" } }) : Response.error(),
  );
}

// A failure aborts the installation, so the previous version stays in use.
self.addEventListener("install", (event) => event.waitUntil(cacheFiles().then(() => self.skipWaiting())));
self.addEventListener("activate", (event) => event.waitUntil(deleteOtherVersions()));
self.addEventListener("message", (event) => {
  const reply = (isCached) => event.ports[0].postMessage(isCached);
  event.waitUntil(cacheFiles().then(() => reply(true), () => reply(false)));
});
self.addEventListener("fetch", (event) => {
  if (event.request.method === "GET") event.respondWith(getResponse(event.request));
});
