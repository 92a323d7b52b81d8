// Saving the goal, and studying towards it with a line for each step.

import { appendElement, findElement, postToApi, refreshElements, runWithProgress } from "./common.js";
import { handleSubmit, showResult } from "./forms.js";

const form = findElement("#research");
const log = findElement(".log", form);
const formatCount = (count, noun) => `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;

function showStep({ gap, read, passages, closed }) {
  const names = read.map((location) => location.split("/").findLast(Boolean)).join(", ") || "nothing kept";
  appendElement(log, "li", "", `For "${gap}": ${names}. ${formatCount(passages, "new passage")}${closed ? ", answered" : ""}.`);
}

function showReport({ steps, failed, skipped, open, stopped }) {
  for (const { source, reason } of skipped) appendElement(log, "li", "muted", `Skipped ${source}: ${reason}`);
  for (const { source, reason } of failed) appendElement(log, "li", "bad", `${source}: ${reason}`);
  const sourceCount = steps.flatMap(({ read }) => read).length;
  const stopReason = JSON.parse(form.dataset.stopReasons)[stopped];
  const summary = `Read ${formatCount(sourceCount, "source")}, and stopped because ${stopReason}. ${formatCount(open.length, "open question")}.`;
  showResult(form, summary, sourceCount && !failed.length ? "good" : "warn");
}

async function runResearch() {
  const sources = form.sources.value.split("\n").map((line) => line.trim()).filter(Boolean);
  if (!sources.length && !form.web.checked) throw new Error("Name a directory or a site to read from, or let it search the web.");
  const body = { goal: form.goal.value, sources, web: form.web.checked, pages: form.pages.valueAsNumber };
  if (form.minutes.value) body.seconds = form.minutes.valueAsNumber * 60;
  const report = await runWithProgress(form, (onProgress) =>
    postToApi("research", body, (event) => (event.type === "ResearchStep" ? showStep(event) : onProgress(event))),
  );
  if (report?.type !== "ResearchReport") throw new Error("The connection ended before the study did. What it has read is kept.");
  showReport(report);
}

async function saveGoal() {
  await postToApi("goal", { goal: form.goal.value });
  showResult(form, "The goal is saved.", "good");
}

handleSubmit(form, async ({ submitter }) => {
  log.replaceChildren();
  await (submitter?.value === "goal" ? saveGoal() : runResearch());
  await refreshElements(location.href, "#plan");
});
