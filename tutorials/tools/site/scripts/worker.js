// Python, away from the page's thread. It loads at once, and then answers one request at a time.

const HOME = new URL("../python/", import.meta.url).href;
const MOST_MEMORY = 2 ** 30; // WebAssembly never gives memory back, so past this it is replaced

/** Makes every later `fetch`, Pyodide's too, report how much has come. */
function countDownloads(total) {
  const plainFetch = fetch;
  let loaded = 0;
  const counted = (chunk, stream) => {
    stream.enqueue(chunk);
    postMessage({ loaded: (loaded += chunk.length), total });
  };
  self.fetch = async (...request) => {
    try {
      const response = await plainFetch(...request);
      if (!response.ok) throw new Error(`status ${response.status}`);
      const body = response.body.pipeThrough(new TransformStream({ transform: counted }));
      return new Response(body, response);
    } catch (error) {
      // Pyodide would only log this, and wait for ever.
      postMessage({ failed: `${`${request[0]}`.split("/").pop()}: ${error.message}` });
      return new Promise(() => {});
    }
  };
}

async function load() {
  const sizes = await (await fetch(`${HOME}sizes.json`)).json();
  countDownloads(Object.values(sizes).reduce((sum, size) => sum + size));
  const names = Object.keys(sizes).filter((name) => /\.whl$|^pydoc_data/.test(name));
  const wheels = Promise.all(names.map(async (name) => (await fetch(HOME + name)).arrayBuffer()));
  const { loadPyodide } = await import(`${HOME}pyodide.mjs`);
  const [pyodide, archives] = await Promise.all([loadPyodide({ indexURL: HOME }), wheels]);
  const extractDir = pyodide.runPython("import site; site.getsitepackages()[0]");
  for (const archive of archives) pyodide.unpackArchive(archive, "zip", { extractDir });
  const { answer } = pyodide.pyimport("numformer.browser");
  answer(JSON.stringify({ call: self.name, with: {} }), null).destroy(); // the page's warm-up

  onmessage = ({ data: request }) => {
    try {
      const result = answer(request, (event) => postMessage({ event }));
      const [json, numbers] = result.toJs();
      result.destroy();
      const isSpent = pyodide._module.HEAPU8.length > MOST_MEMORY;
      postMessage({ json, numbers: numbers.buffer, isSpent }, [numbers.buffer]);
    } catch (error) {
      postMessage({ crashed: `${error.message ?? error}`.trim().split("\n").pop() });
    }
  };
  postMessage({ ready: true });
}

load().catch((error) =>
  postMessage({ failed: `${error.message ?? error}`.trim().split("\n").pop() }),
);
