// Studying dropped files and URLs, one after another. None is lost or replaced without the user being told.

import { appendElement, findElement, fetchPage, postToApi, rootUrl, showToast, runWithProgress } from "./common.js";
import { listChosenFiles, listDroppedFiles } from "./dropped_files.js";

const panel = findElement("#study");
const log = findElement(".log", panel);
const sizeLimit = Number(panel.dataset.limit);
const MAX_FOREGROUND_FILE_COUNT = 20;
const UNCONFIRMED_KEY = `unconfirmed:${rootUrl}`;
// The requests that have no result yet: queued, in progress, or waiting for a decision on a name conflict.
const unconfirmed = new Set();
let queue = Promise.resolve();

export function enqueueRequest(request) {
  unconfirmed.add(request);
  const item = appendElement(log, "li", "muted", `${request.name}: waiting.`);
  queue = queue.then(() => sendRequest(request, item));
}

function enqueueUpload({ file, directory }, { name = file.name, replace = false, copyNumber = 1, background = "auto" } = {}) {
  const path = `uploads?${new URLSearchParams({ name, replace, directory, background })}`;
  enqueueRequest({ name: directory ? `${directory}/${name}` : name, directory, copyNumber, path, body: file });
}

function enqueueFiles(files) {
  if (!files.length) appendElement(log, "li", "bad", "The directory has no files, apart from hidden ones.");
  // Each of many files is a small backlog, which would be embedded before the next file is stored.
  const background = files.length > MAX_FOREGROUND_FILE_COUNT ? true : "auto";
  for (const file of files) enqueueUpload(file, { background });
}

async function sendRequest(request, item) {
  let isConflict = false;
  item.textContent = `${request.name}: studying.`;
  log.scrollTop = item.offsetTop - log.clientHeight / 2;
  try {
    if (request.body.size > sizeLimit) throw new Error(`It is over the limit of ${sizeLimit / 2 ** 20} MiB. Give its path instead.`);
    const report = await runWithProgress(panel, (onProgress) =>
      postToApi(request.path, request.body, (event) => {
        isConflict ||= event.type === "UploadConflict";
        onProgress(event);
      }),
    );
    if (report?.type !== "StudyReport") throw new Error("The connection ended before the study did. Try it again.");
    showReport(request, item, report);
  } catch (error) {
    Object.assign(item, { className: "bad", textContent: `${request.name}: ${error.message}` });
  }
  unconfirmed.delete(request);
  if (isConflict) resolveConflict(request, item);
  else await refreshAfterStudy().catch((error) => showToast(error.message, true));
}

function showReport({ name }, item, report) {
  const counts = ["added", "updated", "unchanged", "removed"].filter((key) => report[key]).map((key) => `${report[key]} ${key}`);
  if (report.skipped.length) counts.push(`${report.skipped.length} skipped (${report.skipped[0].reason})`);
  if (report.is_embedding) counts.push("ready for questions while embedding continues in the background");
  Object.assign(item, { className: "", textContent: `${name}: ${counts.join(", ") || "nothing to read"}.` });
  for (const { source, reason } of report.failed) item.before(appendElement(log, "li", "bad", `${source}: ${reason}`));
  for (const { reason } of report.warnings) item.before(appendElement(log, "li", "notice warn", `${name}: ${reason}`));
  if (report.failed.length && !counts.length) item.remove();
}

export async function refreshAfterStudy() {
  const page = await fetchPage(location.href);
  for (const element of document.querySelectorAll("[data-refresh-after-study]")) {
    element.replaceWith(page.getElementById(element.id) ?? element);
  }
  document.dispatchEvent(new Event("studied"));
}

function resolveConflict(request, item) {
  const upload = { file: request.body, directory: request.directory };
  const copyNumber = request.copyNumber + 1;
  const keepBoth = () => enqueueUpload(upload, { name: upload.file.name.replace(/(\.[^.]*)?$/, ` (${copyNumber})$1`), copyNumber });
  if (request.copyNumber > 1) {
    item.remove();
    keepBoth();
    return;
  }
  unconfirmed.add(request);
  Object.assign(item, { className: "actions", textContent: `${request.name}: a different upload has this name.` });
  const choices = { "Keep both": keepBoth, Skip: () => appendElement(log, "li", "", `${request.name}: skipped.`) };
  if ("canReplace" in panel.dataset) choices.Replace = () => enqueueUpload(upload, { replace: true });
  for (const [label, applyChoice] of Object.entries(choices)) {
    appendElement(item, "button", "", label).addEventListener("click", () => {
      item.remove();
      unconfirmed.delete(request);
      applyChoice();
    });
  }
}

addEventListener("beforeunload", (event) => {
  if (unconfirmed.size) event.preventDefault();
});
// Some mobile browsers do not ask, so the names are also kept for the next time this page is shown.
addEventListener("pagehide", () => {
  if (unconfirmed.size) localStorage.setItem(UNCONFIRMED_KEY, JSON.stringify([...unconfirmed].map(({ name }) => name)));
});
for (const name of JSON.parse(localStorage.getItem(UNCONFIRMED_KEY) ?? "[]")) {
  appendElement(log, "li", "bad", `${name}: the page was left before its study was confirmed. Add it again.`);
}
localStorage.removeItem(UNCONFIRMED_KEY);

findElement("form", panel).addEventListener("submit", (event) => {
  event.preventDefault();
  const source = event.target.source.value.trim();
  enqueueRequest({ name: source, path: "study", body: { source, background: "auto" } });
  event.target.reset();
});
panel.addEventListener("change", ({ target }) => {
  if (target.type !== "file") return;
  enqueueFiles(listChosenFiles(target));
  target.value = "";
});
for (const type of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(type, (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    panel.classList.toggle("over", type === "dragover");
    if (type !== "drop" || panel.hidden) return;
    listDroppedFiles(event.dataTransfer).then(enqueueFiles, (error) => {
      appendElement(log, "li", "bad", `The dropped files cannot be read: ${error.message}`);
    });
  });
}
