// Keeps the transcript current. The server renders all of it, including the blocks of a running turn.

import { fetchPage, findElement, readEventStream, rootUrl } from "./common.js";

const RECONNECT_MILLISECONDS = 1000;
const REFRESHED_SELECTORS = ["#transcript", "#conversation-status", "#history-results", "#chat-header", ".sidebar nav"];
const liveLog = findElement("#live");
const activity = findElement("#activity");
const serverHtmlBySelector = new Map();
let refreshCount = 0;

// The `conversation`, `messageCount`, `turn` and `version` that the server rendered.
export const getPageState = () => findElement("#transcript").dataset;

export function setQueryParameters(parameters) {
  const url = new URL(location.href);
  url.hash = "";
  for (const [name, value] of Object.entries(parameters)) {
    if (value) url.searchParams.set(name, value);
    else url.searchParams.delete(name);
  }
  history.replaceState(null, "", url);
}

export function showActivity(text) {
  if (activity.textContent !== text) activity.textContent = text;
}

const getDistanceFromEnd = () => findElement(".conversation-pane").getBoundingClientRect().bottom - innerHeight;
export const scrollToEnd = () => scrollBy(0, Math.max(getDistanceFromEnd(), 0));

function keepEndInView(changePage) {
  const wasAtEnd = getDistanceFromEnd() < 80;
  changePage();
  if (wasAtEnd) scrollToEnd();
}

export function addCodeCopyButtons(parent) {
  for (const codeBlock of parent.querySelectorAll(".prose pre")) {
    const button = Object.assign(document.createElement("button"), { className: "small copy-code", textContent: "Copy code" });
    button.dataset.chatAction = "copyCode";
    codeBlock.before(button);
  }
}

// Returns a function that finds, in a newer rendering of `root`, the counterpart of its descendant `element`.
function createLocator(root, element) {
  const turnId = element.closest(".turn")?.id;
  const listCandidates = (parent) => {
    const scope = turnId ? findElement(`#${turnId}`, parent) : parent;
    return scope ? [scope, ...scope.querySelectorAll(element.localName)] : [];
  };
  const index = listCandidates(root).indexOf(element);
  return (newRoot) => listCandidates(newRoot)[index];
}

// Keeps the expanded sections and the keyboard focus.
function replaceElement(element, replacement) {
  const openLocators = [...element.querySelectorAll("details[open]")].map((details) => createLocator(element, details));
  const focusLocator = element.contains(document.activeElement) ? createLocator(element, document.activeElement) : null;
  element.replaceWith(replacement);
  for (const locate of openLocators) locate(replacement)?.setAttribute("open", "");
  focusLocator?.(replacement)?.focus({ preventScroll: true });
}

// Replaces the parts of the page that have changed. `beforeUpdate` runs in the same frame as the replacement.
export async function refreshPage(beforeUpdate = () => {}) {
  const refreshNumber = ++refreshCount;
  const page = await fetchPage(location.href);
  const isLatest = refreshNumber === refreshCount;
  if (isLatest && !findElement("#transcript", page)) return location.reload(); // it shows the error
  keepEndInView(() => {
    beforeUpdate();
    if (!isLatest) return;
    document.title = page.title;
    for (const selector of REFRESHED_SELECTORS) {
      const replacement = findElement(selector, page);
      if (serverHtmlBySelector.get(selector) === replacement.outerHTML) continue;
      serverHtmlBySelector.set(selector, replacement.outerHTML);
      addCodeCopyButtons(replacement);
      replaceElement(findElement(selector), replacement);
    }
  });
}

export async function hasPageChanged() {
  const response = await fetch(`${rootUrl}chat/version?${new URLSearchParams({ id: getPageState().conversation })}`);
  return response.ok && (await response.text()) !== getPageState().version;
}

// Shows `text`, which is not part of the conversation, until the next turn starts.
export function appendLocalOutput(tag, className, text) {
  const element = Object.assign(document.createElement(tag), { className, textContent: text, role: "status" });
  element.dataset.transient = "";
  liveLog.append(element);
  scrollToEnd();
}

export function removeStoredBlocks() {
  for (const element of [...liveLog.children]) {
    if (!element.matches("[data-transient], :has(> [data-transient])")) element.remove();
  }
}

function applyUpdate({ blocks, activity: activityText, conversation, taint }) {
  if (conversation && !getPageState().conversation) setQueryParameters({ id: conversation });
  if (taint) Object.assign(findElement("#taint"), { className: "tag warn", textContent: `tainted by ${taint}` });
  showActivity(activityText);
  for (const [index, html] of Object.entries(blocks)) {
    const container = Object.assign(document.createElement("div"), { id: `block-${index}`, innerHTML: html });
    const previous = document.getElementById(container.id);
    if (previous) replaceElement(previous, container);
    else liveLog.append(container);
    // Taking the focus from a draft would send its next keys to the page's shortcuts.
    if (!findElement("#composer textarea")?.value) findElement(".consent", container)?.focus();
  }
}

// Draws the turn `turnId` until it ends. Resolves to its `TurnEnd`, or to null if the server no longer has the turn.
export async function followTurn(turnId) {
  liveLog.replaceChildren();
  findElement("#transcript > .empty")?.remove();
  serverHtmlBySelector.delete("#transcript");
  while (true) {
    try {
      const response = await fetch(`${rootUrl}chat/turn?id=${turnId}`);
      if (response.status >= 400 && response.status < 500) return null;
      const lastEvent = await readEventStream(response, (event) => {
        if (event.type === "TurnUpdate") keepEndInView(() => applyUpdate(event));
      });
      if (lastEvent?.type === "TurnEnd") return lastEvent;
    } catch (error) {
      console.warn(error);
    }
    showActivity("The server does not answer. Reconnecting");
    await new Promise((resolve) => setTimeout(resolve, RECONNECT_MILLISECONDS));
  }
}
