// The forms of the pages for jobs, board tasks and checkpoints.

import { appendElement, findElement, postToApi, rootUrl, runWithProgress } from "./common.js";
import { handleSubmit, showResult } from "./forms.js";

// Returns the fields of `form` that are filled in, as a request body.
function readFields(form) {
  const body = { limits: {} };
  for (const field of form.querySelectorAll("[name]")) {
    if (field.type === "checkbox") body[field.name] = field.checked;
    else if (!field.value.trim()) continue;
    else if (field.type === "number") body[field.name] = field.valueAsNumber;
    else if ("list" in field.dataset) body[field.name] = field.value.split("\n").map((line) => line.trim()).filter(Boolean);
    else body[field.name] = field.value.trim();
  }
  for (const field of form.querySelectorAll("[data-limit]")) {
    if (field.value) body.limits[field.dataset.limit] = field.valueAsNumber;
  }
  for (const row of form.querySelectorAll(".check-row")) {
    const { value } = findElement("input", row);
    if (value.trim()) (body.checks ??= []).push({ kind: findElement("select", row).value, value });
  }
  return body;
}

function handleForm(selector, operation) {
  const form = findElement(selector);
  if (form) handleSubmit(form, () => operation(form));
}

function appendLink(parent, text, path) {
  appendElement(appendElement(parent, "p", ""), "a", "", text).href = rootUrl + path;
}

handleForm("#new-job", async (form) => {
  const { overview } = await postToApi("jobs", readFields(form));
  location.assign(`${rootUrl}jobs/job?name=${encodeURIComponent(overview.name)}`);
});

handleForm("#new-task", async (form) => {
  const { view } = await postToApi("board", readFields(form));
  location.assign(`${rootUrl}board/task?id=${view.id}`);
});

handleForm("#retry-task", async (form) => {
  await postToApi(form.dataset.path, { ...readFields(form), version: form.dataset.version });
  location.reload();
});

handleForm("#diagnose", async (form) => {
  const output = findElement("#diagnosis");
  output.replaceChildren();
  const diagnosis = await runWithProgress(form, (onEvent) => postToApi(form.dataset.path, {}, onEvent));
  showResult(form, diagnosis.cause);
  const sections = [
    ["The first failure", diagnosis.bad.reason],
    ["The job changed", diagnosis.job],
    ...diagnosis.orders.map(({ summary, diff }) => [summary, diff]),
    ["Its knowledge changed", diagnosis.knowledge],
    ["The entry in Journey to undo", diagnosis.culprit],
  ];
  for (const [heading, text] of sections.filter(([, text]) => text)) {
    appendElement(output, "h3", "", heading);
    appendElement(output, "pre", "", text);
  }
});

handleForm("#restore", async (form) => {
  const checkboxes = [...form.querySelectorAll("[data-file-path]")];
  const selected = checkboxes.filter((checkbox) => checkbox.checked);
  if (checkboxes.length && !selected.length) throw new Error("Select at least one file.");
  const paths = selected.length < checkboxes.length ? selected.map((checkbox) => JSON.parse(checkbox.dataset.filePath)) : [];
  const { restored, removed, failed, undo_id: undoId } = await postToApi(form.dataset.path, { version: form.dataset.version, paths });
  findElement("#restore-plan").remove();
  showResult(form, `Files restored: ${restored.length}. Removed: ${removed.length}. Failed: ${failed.length}.`, failed.length ? "bad" : "good");
  const output = findElement("#restore-details");
  for (const { source, reason } of failed) appendElement(output, "p", "", `${source}: ${reason}`);
  if (undoId) appendLink(output, "Undo this restore", `checkpoints/checkpoint?id=${undoId}`);
  findElement(".result", form).focus();
});

findElement("#add-check")?.addEventListener("click", () => {
  const row = findElement("#checks").appendChild(findElement(".check-row").cloneNode(true));
  findElement("input", row).value = "";
  findElement("select", row).focus();
});

findElement("#time-zones")?.append(...Intl.supportedValuesOf("timeZone").map((zone) => new Option(zone)));
