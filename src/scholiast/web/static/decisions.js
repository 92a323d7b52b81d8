// Guards against input that would apply a decision to text that the user has not read, or has since edited.

import { findElement, showToast } from "./common.js";

const DEBOUNCE_MILLISECONDS = 1500;
const ACTION_BUTTONS = "form[data-action] button";
let debounceTimer = null;

function setActionsDisabled(isDisabled) {
  // With `disabled`, a repeated press would fire no event, and could not restart the timer.
  for (const button of document.querySelectorAll(ACTION_BUTTONS)) button.ariaDisabled = isDisabled ? "true" : null;
}

function startDebounce() {
  clearTimeout(debounceTimer);
  setActionsDisabled(true);
  debounceTimer = setTimeout(() => {
    debounceTimer = null;
    setActionsDisabled(false);
  }, DEBOUNCE_MILLISECONDS);
}

// Call before the page is replaced: the next item appears under the same key and the same pointer position.
export function debounceNextPage() {
  sessionStorage.debouncedPath = location.pathname;
}

export function findModifiedEditor() {
  const editor = findElement("form#edit");
  const fields = [...(editor?.querySelectorAll("textarea") ?? [])];
  return fields.some((field) => field.value !== field.defaultValue) ? editor : null;
}

// Returns whether `form` may be submitted now. If it may not, this tells the user why.
export function checkSubmission(form) {
  if (!("action" in form.dataset)) return true;
  if (debounceTimer !== null) {
    startDebounce();
    showToast("The repeated press was ignored. Read this item, then decide.");
    return false;
  }
  const editor = findModifiedEditor();
  if (!editor || (!editor.hidden && editor.dataset.api === form.dataset.api)) return true;
  editor.hidden = false;
  editor.scrollIntoView({ block: "nearest" });
  startDebounce();
  showToast("Nothing was changed, because the editor has an unsaved edit. Submit or discard it first.", true);
  return false;
}

if (sessionStorage.debouncedPath === location.pathname) startDebounce();
sessionStorage.removeItem("debouncedPath");
