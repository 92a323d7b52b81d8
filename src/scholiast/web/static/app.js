// Behaviour that all pages share: forms that call the API, keyboard shortcuts, and the source viewer.

import { findElement, postToApi, showToast, runWithProgress } from "./common.js";
import { checkSubmission, debounceNextPage, findModifiedEditor } from "./decisions.js";
import "./reader.js";

const REDACTED = "[secret removed]";
let isReloading = false;

function createRequestBody(form) {
  const body = JSON.parse(form.dataset.body ?? "{}");
  for (const field of form.querySelectorAll("[name]")) {
    if (field.disabled || (field.type === "radio" && !field.checked)) continue;
    if (field.type === "checkbox") body[field.name] = field.checked;
    else if (field.type === "number") body[field.name] = field.value ? field.valueAsNumber : undefined;
    else if (!field.dataset.file) body[field.name] = field.value;
    // A textarea changes line ends, so a file that was not touched is not sent.
    else if (field.value !== field.defaultValue) (body.files ??= {})[field.dataset.file] = field.value;
  }
  return body;
}

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if ("slow" in form.dataset) form.ariaBusy = "true";
  if (!form.dataset.api) return;
  event.preventDefault();
  if (form.ariaBusy || isReloading || !checkSubmission(form)) return;
  if (form.dataset.confirmation && !confirm(form.dataset.confirmation)) return;
  form.ariaBusy = "true";
  // Accept applies to the text in the editor, if that has been modified.
  const editor = findModifiedEditor();
  const includesEdit = editor?.dataset.api === form.dataset.api;
  const body = includesEdit ? { ...createRequestBody(editor), ...createRequestBody(form) } : createRequestBody(form);
  const isFromTextField = document.activeElement.matches("input, textarea");
  try {
    const result = await runWithProgress(form, (onEvent) => postToApi(form.dataset.api, body, onEvent));
    const message = includesEdit && !body.retiring ? editor.dataset.successMessage : form.dataset.successMessage;
    const isNoteRefused = result?.lessons && result.status !== "proposed";
    sessionStorage.pendingToast = isNoteRefused && result.reason ? result.reason : message;
    if (body.text && result?.text?.includes(REDACTED) && !body.text.includes(REDACTED)) {
      sessionStorage.pendingToast += ` A secret in the text was replaced with ${REDACTED}.`;
    }
    if ("action" in form.dataset || !isFromTextField) debounceNextPage();
    isReloading = true;
    if (form.dataset.next) location.assign(form.dataset.next);
    else location.reload();
  } catch (error) {
    showToast(error.message, true);
    form.ariaBusy = null;
  }
});

addEventListener("beforeunload", (event) => {
  if (!isReloading && findModifiedEditor()) event.preventDefault();
});

addEventListener("pageshow", () => {
  isReloading = false;
  for (const form of document.querySelectorAll("[aria-busy]")) form.ariaBusy = null;
  if (sessionStorage.pendingToast) showToast(sessionStorage.pendingToast);
  sessionStorage.removeItem("pendingToast");
});

document.addEventListener("click", (event) => {
  const { target } = event;
  const opener = target.closest("[data-opens]");
  if (opener) {
    const form = document.getElementById(opener.dataset.opens);
    for (const other of form.parentNode.querySelectorAll(":scope > form")) other.hidden = other !== form;
    findElement("textarea, input", form)?.focus();
  }
});

document.addEventListener("keydown", (event) => {
  const { target, key } = event;
  const hasModifier = event.ctrlKey || event.metaKey || event.altKey;
  if (target.matches("input, textarea, select")) {
    if (key === "Enter" && hasModifier) target.form?.requestSubmit();
    if (key === "Escape" && target.form?.matches("#edit, #reject")) target.form.hidden = true;
    if (key === "Escape") target.blur();
  } else if (!hasModifier && !event.repeat && !findElement("#source-viewer").open) { // a held key must not accept one proposal after another
    const control = findElement(`[data-key="${CSS.escape(key)}"]`);
    if (!control) return;
    event.preventDefault();
    if (control.matches("input")) control.select();
    else control.click();
  }
});

for (const chart of document.querySelectorAll(".chart")) {
  chart.scrollLeft = (chart.scrollWidth - chart.clientWidth) / 2;
}
const currentItem = findElement(".list [aria-current]");
currentItem?.parentNode.scrollTo(0, currentItem.offsetTop - findElement(".list").offsetTop - 150);
const pageScripts = document.documentElement.dataset.scripts.split(" ").filter(Boolean);
await Promise.all(pageScripts.map((moduleName) => import(`./${moduleName}.js`)));
// The style sheet hides the controls until now, because input without its event listener would be lost.
document.documentElement.dataset.ready = "";
findElement("[autofocus]")?.focus({ preventScroll: true });
