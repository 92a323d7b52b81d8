// The images and documents that are attached to the next chat message.

import { appendElement, findElement, showToast } from "./common.js";

const MAX_UNSCALED_BYTES = 1 << 20; // a larger image is downscaled, because a request body is limited to 8 MiB
const MAX_TOTAL_BYTES = 5.5 * (1 << 20); // base64 makes it a third larger
const MAX_EDGE_PIXELS = 1568;
let attachments = []; // { name, data, size, isImage }, where data is base64
let pendingReads = Promise.resolve();

export const getAttachments = () => attachments;
export const waitForAttachments = () => pendingReads;

export function setAttachments(newAttachments) {
  attachments = newAttachments;
  const container = findElement("#attachments");
  container.replaceChildren();
  for (const attachment of attachments) {
    const button = appendElement(container, "button", "small", `Remove ${attachment.name}`);
    button.addEventListener("click", () => {
      setAttachments(attachments.filter((other) => other !== attachment));
      findElement("#attach").focus();
    });
  }
}

// Returns the `images` and `files` of a request for a turn.
export function serializeAttachments(selection) {
  const groups = Object.groupBy(selection, ({ isImage }) => (isImage ? "images" : "files"));
  const serializeGroup = (group = []) => group.map(({ name, data }) => ({ name, data }));
  return { images: serializeGroup(groups.images), files: serializeGroup(groups.files) };
}

async function downscaleImage(file) {
  const bitmap = await createImageBitmap(file);
  const scale = Math.min(1, MAX_EDGE_PIXELS / Math.max(bitmap.width, bitmap.height));
  const canvas = new OffscreenCanvas(Math.ceil(bitmap.width * scale), Math.ceil(bitmap.height * scale));
  const context = Object.assign(canvas.getContext("2d"), { fillStyle: "white", imageSmoothingQuality: "high" });
  context.fillRect(0, 0, canvas.width, canvas.height);
  context.drawImage(bitmap, 0, 0, canvas.width, canvas.height);
  return canvas.convertToBlob({ type: "image/jpeg", quality: 0.9 });
}

async function attachFile(file) {
  const isImage = file.type.startsWith("image/") && file.type !== "image/svg+xml";
  const blob = isImage && file.size > MAX_UNSCALED_BYTES ? await downscaleImage(file) : file;
  const totalBytes = attachments.reduce((sum, { size }) => sum + size, blob.size);
  if (totalBytes > MAX_TOTAL_BYTES) throw new Error("One message takes up to 5.5 MiB. Study a larger file on the Ask page.");
  const data = new Uint8Array(await blob.arrayBuffer()).toBase64();
  setAttachments([...attachments, { name: file.name, data, size: blob.size, isImage }]);
}

function attachFiles(files) {
  for (const file of files) {
    pendingReads = pendingReads
      .then(() => attachFile(file))
      .catch((error) => showToast(`${file.name} cannot be attached. ${error.message}`, true));
  }
}

function handleTransfer(event) {
  const transfer = event.clipboardData ?? event.dataTransfer;
  // Spreadsheets copy cells as HTML, as text and as an image. Such a paste stays text.
  if (["text/html", "text/plain"].every((type) => transfer.types.includes(type)) && event.type === "paste") return;
  if (transfer.files.length) event.preventDefault();
  attachFiles(transfer.files);
}

export function acceptAttachments(textArea) {
  const fileInput = findElement("#attachment-input");
  findElement("#attach").addEventListener("click", () => fileInput.click());
  fileInput.addEventListener("change", () => {
    attachFiles([...fileInput.files]);
    fileInput.value = "";
    textArea.focus();
  });
  textArea.addEventListener("paste", handleTransfer);
  document.addEventListener("drop", handleTransfer);
  document.addEventListener("dragover", (event) => {
    if (event.dataTransfer.types.includes("Files")) event.preventDefault();
  });
}
