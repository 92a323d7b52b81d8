// Running an exam from a chosen file or from typed questions.

import { findElement, postToApi, rootUrl, runWithProgress } from "./common.js";
import { handleSubmit } from "./forms.js";

const form = findElement("#new-exam");

// The name depends on the questions, so that each typed exam has its own history.
async function createTypedExamFile(text) {
  const digest = new Uint8Array(await crypto.subtle.digest("SHA-256", new TextEncoder().encode(text.trim())));
  const suffix = [...digest.slice(0, 3)].map((byte) => byte.toString(16).padStart(2, "0")).join("");
  return new File([text], `typed-${suffix}.csv`);
}

handleSubmit(form, async () => {
  const file = form.file.files[0] ?? (await createTypedExamFile(form.text.value));
  if (file.size > Number(form.dataset.limit)) throw new Error(`The file is over the limit of ${form.dataset.limit / 2 ** 20} MiB.`);
  const query = new URLSearchParams({ name: file.name, practice: form.practice.checked, quotes: form.quotes?.checked ?? false });
  const report = await runWithProgress(form, (onProgress) => postToApi(`exams/uploads?${query}`, file, onProgress));
  if (report?.type !== "ReportCard") throw new Error("The connection ended before the exam did.");
  location.assign(`${rootUrl}exams?${new URLSearchParams({ name: report.exam })}`);
});
