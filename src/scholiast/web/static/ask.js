// The thread of questions: asking without leaving the page, and feedback on answers.

import { appendElement, fetchPage, findElement, postToApi, rootUrl, showToast } from "./common.js";

const form = findElement("#ask");
const status = findElement("#ask-status");
const clearButton = findElement("#clear-thread");
let latestRefreshNumber = 0;

function scrollToLastEntry() {
  findElement("#thread .entry:last-of-type")?.scrollIntoView();
}

// Entries that have not changed stay in the document, so that they keep their focus and their feedback.
async function refreshThread() {
  const refreshNumber = ++latestRefreshNumber;
  const newThread = findElement("#thread", await fetchPage(location.href));
  if (!newThread || refreshNumber !== latestRefreshNumber) return;
  const thread = findElement("#thread");
  const getVersion = (element) => (element.id ? element.id + findElement(".answer", element).textContent : element.outerHTML);
  const oldChildren = new Map([...thread.children].map((child) => [getVersion(child), child]));
  const children = [...newThread.children].map((child) => oldChildren.get(getVersion(child)) ?? child);
  for (const child of [...thread.children]) {
    if (!children.includes(child)) child.remove();
  }
  for (const [index, child] of children.entries()) {
    if (thread.children[index] !== child) thread.insertBefore(child, thread.children[index] ?? null);
  }
  clearButton.hidden = !findElement(".entry", thread);
}

async function askQuestion(question) {
  if (form.ariaBusy) return;
  form.ariaBusy = "true";
  if (form.q.value === question) form.q.value = "";
  status.replaceChildren();
  appendElement(status, "h2", "", question);
  const progress = appendElement(status, "p", "muted", "Looking for the answer…");
  status.scrollIntoView({ block: "nearest" });
  try {
    const { id } = await postToApi("questions", { question, quotes: form.quotes?.checked ?? false });
    history.replaceState(history.state, "", rootUrl);
    await refreshThread();
    status.replaceChildren();
    appendElement(status, "p", "visually-hidden", findElement(`#entry-${id} .outcome`)?.textContent);
    scrollToLastEntry();
  } catch (error) {
    Object.assign(progress, { className: "notice bad", textContent: error.message });
    form.q.value ||= question;
  } finally {
    form.ariaBusy = null;
  }
}

async function sendFeedback(button, entry) {
  const group = button.parentNode;
  const verdict = button.dataset.feedback;
  const body = { question: entry.dataset.question, cited: JSON.parse(entry.dataset.cited) };
  const { id, state } = await postToApi(`feedback/${verdict}`, body);
  const buttons = [...group.children];
  group.replaceChildren();
  if (state === "pending") {
    appendElement(group, "span", "muted", "Sent to the owner for approval.");
    return;
  }
  appendElement(group, "span", "muted", `Marked ${verdict}.`);
  const undoButton = appendElement(group, "button", "small", "Undo");
  undoButton.focus();
  undoButton.addEventListener("click", () =>
    runOnce(group, async () => {
      await postToApi(`feedback/${id}/undo`, {});
      group.replaceChildren(...buttons);
      button.focus();
    }),
  );
}

async function runOnce(element, operation) {
  if (element.ariaBusy) return;
  element.ariaBusy = "true";
  try {
    await operation();
  } catch (error) {
    showToast(error.message, true);
  } finally {
    element.ariaBusy = null;
  }
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  askQuestion(form.q.value);
});
findElement("#thread").addEventListener("click", ({ target, detail: clickCount }) => {
  const entry = target.closest(".entry");
  if (target.matches("[data-repeat]")) askQuestion(entry.dataset.question);
  if (target.matches("[data-feedback]") && clickCount < 2) runOnce(target.parentNode, () => sendFeedback(target, entry));
});
clearButton.addEventListener("click", () =>
  runOnce(clearButton, async () => {
    if (!confirm("Delete all questions and answers of this thread?")) return;
    await postToApi("questions/clear", {});
    await refreshThread();
    form.q.focus();
  }),
);
// A study, here or in another tab, can replace a source that an answer cites.
document.addEventListener("studied", () => refreshThread().catch((error) => showToast(error.message, true)));
document.addEventListener("visibilitychange", () => {
  if (!document.hidden) refreshThread().catch((error) => showToast(error.message, true));
});

// The server has answered `q`, and would answer it again on a reload.
if (new URLSearchParams(location.search).has("q")) history.replaceState(history.state, "", rootUrl);
if (!location.hash) scrollToLastEntry();
