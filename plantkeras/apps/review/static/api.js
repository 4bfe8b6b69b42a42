// Requests to the server of `plantkeras review`.

export const RETRY_MILLISECONDS = 1000;
const TIMEOUT_MILLISECONDS = 60_000;

/** A response with an error status, as opposed to a network error or a timeout. */
class ResponseError extends Error {}

/** Return the JSON response to a GET of `url`, or to a POST of `body`. */
export async function requestJson(url, body) {
  const post = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const signal = AbortSignal.timeout(TIMEOUT_MILLISECONDS);
  const response = await fetch(url, { priority: "high", signal, ...(body === undefined ? {} : post) });
  if (response.ok) return response.json();
  const { detail } = await response.json().catch(() => ({}));
  throw new ResponseError(typeof detail === "string" ? detail : `The server returned HTTP ${response.status}.`);
}

/** Return the message to show for an `error` of `requestJson`. */
export function describeError(error) {
  return error instanceof ResponseError ? error.message : "The server is not responding. Run the same command again.";
}
