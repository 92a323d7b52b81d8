// Playback of the radial timeline.

import { findElement } from "./common.js";

const figure = findElement("#radial");
const slider = findElement("input", figure);
const button = findElement("button", figure);
const entries = [...figure.querySelectorAll("[data-caption]")];
let timer;

function renderTimeline() {
  entries.forEach((entry, index) => {
    entry.classList.toggle("later", index >= slider.valueAsNumber);
    entry.classList.toggle("now", index + 1 === slider.valueAsNumber);
  });
  // Each instruction shows only its latest node at this time, which has its wording and says whether it is active.
  const latestNodes = new Map();
  for (const entry of entries.slice(0, slider.valueAsNumber)) {
    const node = findElement(".node", entry);
    if (node) latestNodes.set(entry.dataset.instruction, node);
  }
  for (const node of figure.querySelectorAll(".node")) {
    node.classList.toggle("superseded", latestNodes.get(node.parentNode.dataset.instruction) !== node);
  }
  for (const entry of entries) {
    const latestEntry = latestNodes.get(entry.dataset.instruction)?.parentNode;
    entry.classList.toggle("faded", Boolean(latestEntry?.matches(".inactive")));
  }
  const { caption } = entries[slider.value - 1].dataset;
  slider.ariaValueText = caption;
  findElement(".caption", figure).textContent = caption;
}

function pausePlayback() {
  clearInterval(timer);
  timer = undefined;
  button.textContent = "Play";
}

button.addEventListener("click", () => {
  if (timer) return pausePlayback();
  if (slider.value === slider.max) slider.value = 1;
  button.textContent = "Pause";
  renderTimeline();
  timer = setInterval(() => {
    slider.stepUp();
    renderTimeline();
    if (slider.value === slider.max) pausePlayback();
  }, Math.min(900, 20000 / entries.length));
});
slider.addEventListener("input", () => {
  pausePlayback();
  renderTimeline();
});
renderTimeline();
