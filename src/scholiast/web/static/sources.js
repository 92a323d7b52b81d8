// Selecting sources and directories, to sync, trust, rate or remove them.

import { findElement, postToApi, showToast } from "./common.js";
import { enqueueRequest, refreshAfterStudy } from "./study.js";

const toolbar = findElement("#source-actions");
const listSelection = () => [...document.querySelectorAll("#source-list [value]:checked")];
const formatCount = (count, singular, plural) => `${count.toLocaleString()} ${count === 1 ? singular : plural}`;
const isDirectory = (checkbox) => "sourceCount" in checkbox.dataset;
const listNames = (checkboxes) => checkboxes.map(({ value }) => value);

function describeSelection(selection) {
  const directoryCount = selection.filter(isDirectory).length;
  const sourceCount = selection.length - directoryCount;
  const parts = [];
  if (directoryCount) parts.push(formatCount(directoryCount, "directory", "directories"));
  if (sourceCount) parts.push(formatCount(sourceCount, "source", "sources"));
  return parts.join(" and ");
}

function updateToolbar() {
  const selection = listSelection();
  findElement("#selection-count").textContent = selection.length ? `${describeSelection(selection)}:` : "Select sources to:";
  for (const button of toolbar.querySelectorAll("[data-needs-selection]")) button.disabled = !selection.length;
}

async function setRule(path, selection, fields, result) {
  const { scopes } = await postToApi(path, { names: listNames(selection), ...fields });
  showToast(`${scopes.length === 1 ? scopes[0] : describeSelection(selection)}, and anything below: ${result}.`);
}

const operations = {
  trust: (selection) => setRule("sources/trust", selection, { trusted: true }, "trusted"),
  distrust: (selection) => setRule("sources/trust", selection, { trusted: false }, "untrusted"),
  rate: (selection, level) => setRule("sources/quality", selection, { level }, `${level} quality`),
  syncAll: () => enqueueRequest({ name: "All sources", path: "sources/sync?background=auto", body: {} }),
  // A file is synced with its directory, where a rename or a deletion can be detected.
  sync(selection) {
    const directories = JSON.parse(findElement("[data-directories]").dataset.directories);
    const roots = listNames(selection).map((name) => directories.findLast((path) => `${name}/`.startsWith(`${path}/`)) ?? name);
    for (const source of new Set(roots)) enqueueRequest({ name: source, path: "study", body: { source, background: "auto" } });
  },
  async remove(selection) {
    const warning = "Files are not changed, and one in a studied directory returns at the next sync. An upload is deleted.";
    if (!confirm(`Remove ${describeSelection(selection)}? ${warning}`)) return;
    let removedCount = 0;
    for (const recursive of [false, true]) {
      const names = listNames(selection.filter((checkbox) => isDirectory(checkbox) === recursive));
      if (names.length) removedCount += (await postToApi("sources/remove", { names, recursive })).removed;
    }
    showToast(`Removed ${formatCount(removedCount, "source", "sources")}.`);
  },
};

async function runOperation({ target: button }) {
  const operation = operations[button.dataset.operation];
  if (!operation || toolbar.ariaBusy) return;
  toolbar.ariaBusy = "true";
  try {
    await operation(listSelection(), button.value);
    await refreshAfterStudy();
  } catch (error) {
    showToast(error.message, true);
  } finally {
    toolbar.ariaBusy = null;
  }
}

// The list is replaced after each change, so the selection is kept here.
let selectedNames = new Set();

function updateSelection({ target }) {
  if (!target.closest("#source-list")) return;
  if (target.id === "select-all") {
    for (const checkbox of target.closest("table").querySelectorAll("[value]")) checkbox.checked = target.checked;
  }
  selectedNames = new Set(listNames(listSelection()));
  updateToolbar();
}

function restoreSelection() {
  for (const checkbox of document.querySelectorAll("#source-list [value]")) checkbox.checked = selectedNames.has(checkbox.value);
  updateToolbar();
}

if (toolbar) {
  toolbar.addEventListener("click", runOperation);
  document.addEventListener("change", updateSelection);
  document.addEventListener("studied", restoreSelection);
  restoreSelection();
}
