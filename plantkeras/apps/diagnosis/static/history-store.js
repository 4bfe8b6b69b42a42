// The history of diagnoses in IndexedDB, and its CSV form.

const STORE_NAME = "diagnoses";
const DATABASE_NAME = `plantkeras ${new URL(".", location.href).pathname}`; // One for each app on this origin.

function waitForRequest(request) {
  return new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });
}

/** Return the result of the request that `createRequest` makes on the object store, once it has committed. */
async function runTransaction(mode, createRequest) {
  const openRequest = indexedDB.open(DATABASE_NAME, 1);
  openRequest.onupgradeneeded = () => openRequest.result.createObjectStore(STORE_NAME, { autoIncrement: true });
  const database = await waitForRequest(openRequest);
  const transaction = database.transaction(STORE_NAME, mode);
  const request = createRequest(transaction.objectStore(STORE_NAME));
  database.close(); // It waits for the transaction.
  return new Promise((resolve, reject) => {
    transaction.oncomplete = () => resolve(request.result);
    transaction.onabort = () => reject(transaction.error);
  });
}

export function addDiagnosis(diagnosis) {
  return runTransaction("readwrite", (store) => store.add(diagnosis));
}

/** Return every stored diagnosis, oldest first. */
export function listDiagnoses() {
  return runTransaction("readonly", (store) => store.getAll());
}

export function clearDiagnoses() {
  return runTransaction("readwrite", (store) => store.clear());
}

const OPTIONAL_COLUMNS = ["severity", "percent_diseased"];

/** Quote `value`, with an apostrophe before text that a spreadsheet would evaluate, as in every plantkeras CSV. */
function formatCell(value) {
  const text = String(value ?? "").replace(/^(?= *[-=+@\t\r\n'])/, "'");
  return /[",;\t\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

/** Return `diagnoses` as CSV. `getName` gives a diagnosis's display name. An unfamiliar image has only a status. */
export function formatCsv(diagnoses, getName) {
  const optional = OPTIONAL_COLUMNS.filter((key) => diagnoses.some(({ prediction }) => key in prediction));
  const rows = diagnoses.map((diagnosis) => {
    const { time, model, model_id: modelId, prediction } = diagnosis;
    const answer = prediction.status === "unfamiliar" ? {} : prediction;
    const cells = [answer.label, answer.label && getName(diagnosis), answer.confidence, prediction.status, model];
    return [new Date(time).toISOString(), prediction.path, ...cells, ...optional.map((key) => answer[key]), modelId];
  });
  const header = ["time", "path", "label", "name", "confidence", "status", "model", ...optional, "model_id"];
  return [header, ...rows].map((row) => `${row.map(formatCell).join(",")}\n`).join("");
}
