// The source reader: a dialog that opens a quote's source at its span. It has a history entry, so Back closes it.

import { findElement, fetchPage, showToast } from "./common.js";

const viewer = findElement("#source-viewer");
let latestRequestNumber = 0;

async function showSource(url) {
  const requestNumber = ++latestRequestNumber;
  const page = await fetchPage(url);
  if (requestNumber !== latestRequestNumber) return;
  findElement("div", viewer).replaceChildren(findElement("#source, .empty", page) ?? page.body.textContent);
  if (history.state?.sourceUrl) history.replaceState({ sourceUrl: url }, "");
  else history.pushState({ sourceUrl: url }, "");
  if (!viewer.open) viewer.showModal();
  viewer.scrollTop = 0;
  findElement("#span", viewer)?.scrollIntoView();
}

function applyHistoryState() {
  if (history.state?.sourceUrl) {
    showSource(history.state.sourceUrl).catch((error) => showToast(error.message, true));
  } else {
    latestRequestNumber++;
    viewer.close();
  }
}

function findSourceLink(target) {
  const link = target.closest("a");
  if (link?.matches(".cited")) return findElement(`${link.hash} a[data-source-link]`);
  if (link) return link.matches("[data-source-link]") ? link : null;
  const quote = getSelection().isCollapsed ? target.closest(".quote") : null;
  return quote && findElement("a[data-source-link]", quote);
}

document.addEventListener("click", (event) => {
  if (event.target === viewer && event.offsetX < 0) return viewer.close();
  const link = findSourceLink(event.target);
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  showSource(link.href).catch((error) => showToast(error.message, true));
});
viewer.addEventListener("close", () => {
  if (history.state?.sourceUrl) history.back();
});
addEventListener("popstate", applyHistoryState);
if (history.state?.sourceUrl) applyHistoryState();
