// Requests to the server of `plantkeras review`.

export const RETRY_MILLISECONDS = 1000;

/** A response with an error status. Unlike a network error, a retry of the same request would fail again. */
export class ResponseError extends Error {}

/** Return the JSON response to a GET of `url`, or to a POST of `body`. */
export async function requestJson(url, body) {
  const post = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(url, { priority: "high", ...(body === undefined ? {} : post) });
  if (response.ok) return response.json();
  const { detail } = await response.json().catch(() => ({}));
  throw new ResponseError(typeof detail === "string" ? detail : `The server returned HTTP ${response.status}.`);
}
