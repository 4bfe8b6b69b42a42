// The worker that decodes images and runs the model, so that the page stays responsive.
// A request is {config} or {file}. Its reply, {result} or {error}, may follow any number of {loadedBytes}.

let predictImage;

async function loadModel({ device }) {
  const backend = await import(device ? "./device-model.js" : "./server-model.js");
  predictImage = await backend.loadModel(device, (loadedBytes) => postMessage({ loadedBytes }));
}

self.onmessage = async ({ data: { config, file } }) => {
  try {
    postMessage({ result: await (config ? loadModel(config) : predictImage(file)) });
  } catch (error) {
    postMessage({ error: error.message || String(error) });
  }
};
