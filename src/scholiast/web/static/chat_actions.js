// The buttons of a conversation and of its turns, and the history beside it.

import { getPageState, refreshPage, setQueryParameters } from "./chat_transcript.js";
import { appendElement, findElement, postToApi, rootUrl, showToast } from "./common.js";

const SEARCH_DELAY_MILLISECONDS = 250;
const getConversationPath = () => `conversations/${encodeURIComponent(getPageState().conversation)}`;
const showError = (error) => showToast(error.message, true);

// The second click of a double click can land on a button that has replaced the first.
export const isRepeatedClick = (event) => event.detail > 1;

// Resolves to whether the dialog was confirmed.
function showDialog(dialog) {
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => dialog.addEventListener("close", () => resolve(dialog.returnValue === "confirm"), { once: true }));
}

// Resolves to the edited `text`, or to null if the dialog was cancelled.
async function promptForText(selector, text) {
  const field = findElement(`${selector} [name=text]`);
  field.value = text;
  return (await showDialog(findElement(selector))) ? field.value : null;
}

async function copyText(text) {
  await navigator.clipboard.writeText(text);
  showToast("Copied.");
}

function describePurge({ quoted_in, kept, backups }) {
  const formatLocations = (locations) => locations.map(({ kind, name }) => `${kind} ${name}`).join(", ");
  return [
    quoted_in.length && `Quotes of it are also erased from: ${formatLocations(quoted_in)}`,
    kept.length && `These contain some of the same text, and are kept: ${formatLocations(kept)}`,
    backups.length && `These backups contain it, and are kept: ${backups.map(({ path }) => path).join(", ")}`,
  ].filter(Boolean);
}

function createRetryRequest(button) {
  return { run: Number(button.closest(".turn").dataset.run), message_count: Number(getPageState().messageCount) };
}

// `sendTurn` takes the fields of a request for a turn, and `runCommand` those of a slash command.
export function addActionListeners(sendTurn, runCommand) {
  const actions = {
    copy(button) {
      const replies = [...button.closest(".turn").querySelectorAll(".reply")];
      return copyText(replies.map((reply) => reply.dataset.markdown).join("\n\n"));
    },
    copyCode: (button) => copyText(button.nextElementSibling.textContent),
    retry: (button) => sendTurn({ message: "", retry: createRetryRequest(button) }),
    verdict: (button) => runCommand({ name: button.value }),
    async edit(button) {
      const retry = createRetryRequest(button);
      const message = await promptForText("#edit-dialog", button.closest(".turn").dataset.prompt);
      if (message !== null) await sendTurn({ message, retry });
    },
    async rename() {
      const title = await promptForText("#rename-dialog", findElement("h1").textContent);
      if (title === null) return;
      await postToApi(`${getConversationPath()}/rename`, { title });
      await refreshPage();
    },
    async delete() {
      const path = `${getConversationPath()}/purge`;
      const list = findElement("#delete-dialog ul");
      const report = await postToApi(path, { dry_run: true });
      list.replaceChildren();
      for (const line of describePurge(report)) appendElement(list, "li", "", line);
      if (!(await showDialog(findElement("#delete-dialog")))) return;
      setQueryParameters({ id: "" }); // a refresh during the purge must not load the deleted conversation
      try {
        await postToApi(path, { dry_run: false });
      } catch (error) {
        setQueryParameters({ id: getPageState().conversation });
        throw error;
      }
      sessionStorage.pendingToast = "The conversation is deleted.";
      location.replace(`${rootUrl}chat`);
    },
  };
  document.addEventListener("click", (event) => {
    const button = event.target.closest("button");
    if (!button || isRepeatedClick(event)) return;
    const consentId = button.closest("[data-consent]")?.dataset.consent;
    if (consentId) {
      const decision = button.value === "no" ? { allow: false } : { allow: true, scope: button.value };
      postToApi(`consents/${consentId}`, decision).catch(showError);
      findElement("#composer textarea")?.focus({ preventScroll: true });
    }
    actions[button.dataset.chatAction]?.(button).catch(showError);
  });
  findElement("#edit-dialog textarea").addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
    event.stopPropagation();
    findElement("#edit-dialog .primary").click();
  });
}

export function addHistoryListeners() {
  const form = findElement("#history form");
  let searchTimer;
  const showHistory = (offset) => {
    clearTimeout(searchTimer);
    setQueryParameters({ search: form.search.value, group: form.group.value, offset });
    refreshPage().catch(showError);
  };
  form.addEventListener("input", () => {
    clearTimeout(searchTimer);
    searchTimer = setTimeout(showHistory, SEARCH_DELAY_MILLISECONDS);
  });
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    showHistory();
  });
  findElement("#history").addEventListener("click", (event) => {
    const link = event.target.closest(".pager a");
    if (!link) return;
    event.preventDefault();
    findElement("#history-heading").focus({ preventScroll: true });
    showHistory(new URL(link.href).searchParams.get("offset"));
  });
}
