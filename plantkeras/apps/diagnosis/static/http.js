// HTTP requests with a timeout, and the next step after each way in which they fail.

import { Failure } from "./failure.js";

const IDLE_TIMEOUT_MILLISECONDS = 60_000;
const MIN_UPLOAD_BYTES_PER_MILLISECOND = 20; // `fetch` reports no upload progress, so a body extends the first timeout.
const SIGN_IN_STATUSES = [401, 403, 407, 511];

/**
 * Return the `response` to a request, with its whole body as `blob`. Throw a `Failure` if it is aborted or stalls.
 * `controller` cancels it, `onProgress` receives the count of bytes so far, and `options` are those of `fetch`.
 */
export async function sendRequest(url, { controller = new AbortController(), onProgress, ...options }) {
  let timer;
  function restartTimer(extraMilliseconds = 0) {
    const failure = new Failure("the server did not respond in time", "Check the connection, and try again.", "retry");
    clearTimeout(timer);
    timer = setTimeout(() => controller.abort(failure), IDLE_TIMEOUT_MILLISECONDS + extraMilliseconds);
  }

  try {
    restartTimer((options.body?.size ?? 0) / MIN_UPLOAD_BYTES_PER_MILLISECOND);
    const response = await fetch(url, { ...options, signal: controller.signal });
    const chunks = [];
    let byteCount = 0;
    for (let reader = response.body?.getReader(), chunk; (chunk = (await reader?.read())?.value); ) {
      restartTimer();
      chunks.push(chunk);
      onProgress?.((byteCount += chunk.length));
    }
    return { response, blob: new Blob(chunks) };
  } catch {
    const nextStep = "Check the connection, and try again. If the network or the site has a sign-in page, sign in first.";
    throw controller.signal.reason ?? new Failure("the server cannot be reached", nextStep, "retry");
  } finally {
    clearTimeout(timer);
  }
}

/** Return the `headers` and the JSON `content` of a successful response, which must be an object that has `key`. */
export async function requestJson(url, key, options) {
  const { response, blob } = await sendRequest(url, options);
  const content = await blob.text().then(JSON.parse).catch(() => null);
  if (content?.[key] === undefined || !(response.ok || response.status === 422)) throw describeResponse(response, content?.detail);
  return { headers: response.headers, content };
}

/** Return the failure for an unexpected `response`. Only `serve` itself gives a `detail`; a proxy sends HTML. */
function describeResponse({ ok, status, type }, detail) {
  const getReason = (fallback) => (typeof detail === "string" ? detail : `${fallback} (HTTP ${status})`);
  if (ok || type === "opaqueredirect" || SIGN_IN_STATUSES.includes(status)) {
    return new Failure("the server sent something else, such as a sign-in page", "Reload the page, and sign in if it asks you to.", "reload");
  }
  if (status === 413) {
    const nextStep = "Choose a smaller image, or lower the camera's resolution. The site's owner may be able to raise the upload limit.";
    return new Failure(getReason("the image is larger than the server accepts"), nextStep);
  }
  const reason = getReason(status >= 500 || status === 429 ? "the server is down or busy" : "the server rejected the request");
  return new Failure(reason, "Try again in a minute. If this goes on, tell the site's owner.", "retry");
}

/** Return the contents of a file of the export as a blob, once they match its `byte_count` and `integrity`. */
export async function downloadFile({ url, byte_count: byteCount, integrity }, onProgress) {
  for (const cache of ["default", "reload"]) { // The HTTP cache may hold a copy from a half-finished upload.
    const { blob } = await sendRequest(url, { cache, onProgress });
    if (blob.size === byteCount && (await hasIntegrity(blob, integrity))) return blob;
  }
  const nextStep = "The app may be in the middle of an update. Try again in a few minutes. If this goes on, ask the site's owner to upload it again.";
  throw new Failure(`the file ${url} is missing or incomplete on the server`, nextStep, "retry");
}

async function hasIntegrity(blob, integrity) {
  if (!crypto.subtle) return true; // Plain HTTP has none. The file's name still identifies its contents.
  const digest = await crypto.subtle.digest("SHA-256", await blob.arrayBuffer());
  return `sha256-${btoa(String.fromCharCode(...new Uint8Array(digest)))}` === integrity;
}
