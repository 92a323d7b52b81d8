// API requests and DOM helpers. Text is always inserted as text, never as HTML.

export const rootUrl = document.documentElement.dataset.root;
export const findElement = (selector, parent = document) => parent.querySelector(selector);

export function appendElement(parent, tag, className, text = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { className, textContent: text }));
}

let toastTimer;
export function showToast(text, failed = false) {
  const element = Object.assign(findElement("#toast"), { textContent: text, className: failed ? "bad" : "" });
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => element.replaceChildren(), failed ? 15000 : 5000);
}

async function fetchResponse(url, options) {
  try {
    return await fetch(url, options);
  } catch (error) {
    throw error.name === "AbortError" ? error : new Error("The server does not answer. Is `scholiast serve` running?");
  }
}

// Resolves to the response, once its status shows success.
export async function sendApiRequest(path, body, signal) {
  const isFile = body instanceof Blob;
  const headers = { "Content-Type": isFile ? "application/octet-stream" : "application/json" };
  const response = await fetchResponse(`${rootUrl}api/${path}`, { method: "POST", headers, body: isFile ? body : JSON.stringify(body), signal });
  if (!response.ok) throw new Error((await response.json().catch(() => ({}))).error ?? response.statusText);
  return response;
}

// Resolves to the result, or for a stream to its final event.
export async function postToApi(path, body, onEvent = () => {}, signal) {
  const response = await sendApiRequest(path, body, signal);
  if (response.headers.get("Content-Type") !== "application/jsonl") return response.json();
  return readEventStream(response, onEvent);
}

// Passes each line of `response` to `onEvent`, and resolves to the last.
export async function readEventStream(response, onEvent) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let lastEvent;
  let partialLine = "";
  for (let chunk; !(chunk = await reader.read()).done; ) {
    const lines = (partialLine + chunk.value).split("\n");
    partialLine = lines.pop();
    for (const line of lines) {
      lastEvent = JSON.parse(line);
      if (lastEvent.type === "Error") throw new Error(lastEvent.error);
      onEvent(lastEvent);
    }
  }
  return lastEvent;
}

export async function fetchPage(url) {
  return new DOMParser().parseFromString(await (await fetchResponse(url)).text(), "text/html");
}

// Replaces the elements that match `selectors` with those of the page at `url`.
export async function refreshElements(url, ...selectors) {
  const page = await fetchPage(url);
  for (const selector of selectors) {
    const replacement = findElement(selector, page);
    if (replacement) findElement(selector).replaceWith(replacement);
  }
}

export async function runWithProgress(parent, operation) {
  const element = findElement(".progress-indicator", parent);
  if (!element) return operation();
  const [bar, label] = element.children;
  element.hidden = false;
  bar.removeAttribute("value");
  label.textContent = "Starting";
  try {
    return await operation(({ type, stage, done, total, unit, item }) => {
      if (type !== "Progress") return;
      bar.value = total ? done / total : 0;
      label.textContent = total ? `${stage}: ${done.toLocaleString()} of ${total.toLocaleString()} ${unit}` : stage;
      if (item) label.textContent += `. Now: ${item.split("/").findLast(Boolean)}`;
    });
  } finally {
    element.hidden = true;
  }
}
