// The service worker of the offline app. The export prepends VERSION, and FILES: a {url, integrity} for each file.

const CACHE_PREFIX = `plantkeras ${self.registration.scope} `; // Apps at other paths share this origin's caches.
const CACHE_NAME = CACHE_PREFIX + VERSION;

/** Cache every file. A failure aborts the installation, so the previous version stays in use. */
async function cacheFiles() {
  const cache = await caches.open(CACHE_NAME);
  await Promise.all(
    FILES.map(async ({ url, integrity }) => {
      const response = (await caches.match(url)) ?? (await fetchFile(url, integrity));
      if (!response.ok) throw new Error(`${url} returned HTTP ${response.status}`);
      await cache.put(url, response);
    }),
  );
  await self.skipWaiting();
}

/** Fetch `url`, from the HTTP cache if the page has just loaded it and it matches `integrity`. */
async function fetchFile(url, integrity) {
  const response = integrity && (await fetch(url, { integrity }).catch(() => null));
  return response || fetch(url, { integrity, cache: "reload" });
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
  return cached ? new Response(cached.body, cached) : fetch(request);
}

self.addEventListener("install", (event) => event.waitUntil(cacheFiles()));
self.addEventListener("activate", (event) => event.waitUntil(deleteOtherVersions()));
self.addEventListener("fetch", (event) => {
  if (event.request.method === "GET") event.respondWith(getResponse(event.request));
});
