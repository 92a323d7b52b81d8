// The composer, and the life cycle of a turn. A turn runs on the server until it ends, whichever pages follow it.

import { acceptAttachments, getAttachments, serializeAttachments, setAttachments, waitForAttachments } from "./attachments.js";
import { addActionListeners, addHistoryListeners, isRepeatedClick } from "./chat_actions.js";
import * as transcript from "./chat_transcript.js";
import { findElement, postToApi, rootUrl, sendApiRequest, showToast } from "./common.js";

const POLL_MILLISECONDS = 2000;
const COMMAND_PATTERN = /^\/(?<name>[\w.-]+)(?:\s+(?<argument>.*))?$/s; // a path has another slash in its first word
const END_ANNOUNCEMENTS = { done: "", failed: "The turn failed.", stopped: "The turn was stopped." };
const form = findElement("#composer");
const stopButton = findElement("#stop");
const commandList = findElement("#command-list");
const showError = (error) => showToast(error.message, true);
const getDraftKey = () => `draft ${rootUrl} ${new URLSearchParams(location.search).get("id")}`;
let turn = null; // { id, isStopRequested, steeringMessages } from sending until the stored turn is shown

function setDraft(text) {
  if (!form) return;
  form.message.value = text;
  updateCommandList();
}

function restoreDraft(text, attachments = []) {
  if (!form) return;
  setDraft([text, form.message.value].filter(Boolean).join("\n\n"));
  setAttachments([...attachments, ...getAttachments()]);
}

function updateCommandList() {
  const prefix = form.message.value;
  const buttons = [...commandList.children];
  for (const button of buttons) button.hidden = !prefix || !button.value.startsWith(prefix);
  commandList.hidden = buttons.every((button) => button.hidden);
}

function requestStop() {
  turn.isStopRequested = true;
  Object.assign(stopButton, { disabled: true, textContent: "Stopping…" });
  form.message.focus({ preventScroll: true });
  // It fails if the turn has ended, or is not registered yet. In the latter case `sendTurn` repeats it.
  postToApi(`turns/${turn.id}/stop`, {}).catch(() => (stopButton.disabled = false));
}

// Runs `operation` as the turn `id`, with the controls and the timer of a running turn.
async function runAsTurn(id, operation) {
  const activity = findElement("#activity");
  const startTime = Date.now();
  const timer = setInterval(() => (activity.dataset.elapsed = `${Math.round((Date.now() - startTime) / 1000)} s`), 1000);
  const steeringMessages = [];
  let end = null;
  turn = { id, isStopRequested: false, steeringMessages };
  activity.dataset.elapsed = "";
  transcript.showActivity("Starting");
  document.body.classList.add("is-running");
  if (stopButton) Object.assign(stopButton, { hidden: false, disabled: false, textContent: "Stop" });
  try {
    end = await operation();
  } finally {
    turn = null;
    clearInterval(timer);
    document.body.classList.remove("is-running");
    transcript.showActivity(END_ANNOUNCEMENTS[end?.status] ?? "");
    if (stopButton) stopButton.hidden = true;
  }
  // Another tab that follows the turn must not send the same messages.
  const unreadMessages = [
    ...(end?.returned_messages ?? []).filter((text) => steeringMessages.some((sent) => sent.text === text)),
    ...steeringMessages.filter(({ isRefused }) => isRefused).map(({ text }) => text),
  ];
  if (!unreadMessages.length) return;
  const message = unreadMessages.join("\n\n");
  if (end?.status === "done") await sendTurn({ message });
  else restoreDraft(message);
}

async function showTurn(id) {
  const end = await transcript.followTurn(id);
  const isNewConversationEmpty = end?.is_stored === false && !transcript.getPageState().conversation;
  transcript.setQueryParameters(isNewConversationEmpty ? { turn: "", id: "" } : { turn: "" });
  await transcript.refreshPage(transcript.removeStoredBlocks).catch(showError);
  return end;
}

async function sendTurn(request, attachments = []) {
  if (turn) {
    restoreDraft(request.message, attachments);
    throw new Error("A turn is running. Wait for it, or stop it.");
  }
  const id = crypto.getRandomValues(new Uint32Array(3)).join("-");
  const { conversation } = transcript.getPageState();
  const body = { ...request, ...serializeAttachments(attachments), conversation, turn: id, detach: true };
  await runAsTurn(id, async () => {
    if (!conversation) transcript.setQueryParameters({ turn: id });
    try {
      const response = await sendApiRequest("turns", body);
      await response.body.cancel();
    } catch (error) {
      transcript.setQueryParameters({ turn: "" });
      restoreDraft(request.message, attachments);
      throw error;
    }
    if (turn.isStopRequested) requestStop();
    if (request.retry) hideTurnsFrom(request.retry.run);
    form.message.focus({ preventScroll: true });
    transcript.scrollToEnd();
    const end = await showTurn(id);
    if (end?.is_stored === false) restoreDraft(request.message, attachments);
    return end;
  });
}

function hideTurnsFrom(runId) {
  const turns = [...document.querySelectorAll(".turn[data-run]")];
  const undoneTurns = runId ? turns.filter((element) => Number(element.dataset.run) >= runId) : turns.slice(-1);
  for (const element of undoneTurns) element.hidden = true;
}

async function steerTurn(text) {
  const steeredTurn = turn;
  const message = { text, isRefused: false };
  steeredTurn.steeringMessages.push(message);
  try {
    await postToApi(`turns/${steeredTurn.id}/steer`, { message: text });
  } catch {
    // The turn has ended, or is not registered yet, so the message becomes the next turn.
    if (turn === steeredTurn) message.isRefused = true;
    else await sendTurn({ message: text });
  }
}

async function runCommand({ name, argument = "" }, line = "") {
  const { conversation, messageCount } = transcript.getPageState();
  let result;
  if (!turn) transcript.showActivity(`Running /${name}`);
  try {
    result = await postToApi("chat-commands", { name, argument, conversation });
  } catch (error) {
    restoreDraft(line);
    throw error;
  } finally {
    if (!turn) transcript.showActivity("");
  }
  if (result.location !== null) return location.assign(rootUrl + result.location);
  if (result.retry_suffix !== null) {
    return sendTurn({ message: "", retry: { suffix: result.retry_suffix, message_count: Number(messageCount) } });
  }
  if (!turn) await transcript.refreshPage();
  transcript.appendLocalOutput("pre", "command-output", result.text);
}

async function submitDraft() {
  await waitForAttachments();
  const message = form.message.value;
  const attachments = getAttachments();
  const command = COMMAND_PATTERN.exec(message.trim());
  if (!message.trim() && !attachments.length) return;
  if (turn && attachments.length && !command) throw new Error("Attachments can be sent once this turn has ended.");
  setDraft("");
  if (command) return runCommand(command.groups, message);
  if (turn) return steerTurn(message);
  setAttachments([]);
  await sendTurn({ message }, attachments);
}

function joinRunningTurn() {
  const id = transcript.getPageState().turn;
  if (id && !turn) runAsTurn(id, () => showTurn(id)).catch(showError);
}

async function pollForChanges() {
  try {
    if (!turn && !document.hidden && (await transcript.hasPageChanged()) && !turn) await transcript.refreshPage();
    joinRunningTurn();
  } catch (error) {
    console.warn(error); // the server may be restarting
  }
  setTimeout(pollForChanges, POLL_MILLISECONDS);
}

function addComposerListeners() {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    submitDraft().catch(showError);
  });
  form.message.addEventListener("input", updateCommandList);
  form.message.addEventListener("keydown", (event) => {
    if (event.key === "ArrowUp" && !commandList.hidden) {
      event.preventDefault();
      findElement("button:not([hidden])", commandList).focus();
    } else if (event.key === "Enter" && !event.shiftKey && !event.isComposing) {
      event.preventDefault();
      event.stopPropagation();
      form.requestSubmit();
    }
  });
  commandList.addEventListener("click", (event) => {
    const button = event.target.closest("button");
    if (!button) return;
    form.message.focus();
    setDraft(`${button.value} `);
  });
  stopButton.addEventListener("click", (event) => {
    if (turn && !isRepeatedClick(event)) requestStop();
  });
  addEventListener("pagehide", () => sessionStorage.setItem(getDraftKey(), form.message.value));
  setDraft(sessionStorage.getItem(getDraftKey()) ?? "");
  sessionStorage.removeItem(getDraftKey());
  acceptAttachments(form.message);
}

if (form) addComposerListeners();
addActionListeners(sendTurn, runCommand);
addHistoryListeners();
transcript.addCodeCopyButtons(document);
if (transcript.getPageState().conversation) transcript.setQueryParameters({ id: transcript.getPageState().conversation, turn: "" });
if (!new URLSearchParams(location.search).has("shown")) transcript.scrollToEnd();
joinRunningTurn();
setTimeout(pollForChanges, POLL_MILLISECONDS);
