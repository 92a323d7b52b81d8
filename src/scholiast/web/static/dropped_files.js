// Listing the files of dropped or chosen directories.

const isIgnoredName = (name) => name.startsWith(".") || name === "node_modules";

async function* iterateEntry(entry, directory) {
  if (entry.isFile) {
    yield { file: await new Promise((resolve, reject) => entry.file(resolve, reject)), directory };
    return;
  }
  const reader = entry.createReader();
  const readBatch = () => new Promise((resolve, reject) => reader.readEntries(resolve, reject));
  for (let batch = await readBatch(); batch.length; batch = await readBatch()) {
    for (const child of batch.filter(({ name }) => !isIgnoredName(name))) {
      yield* iterateEntry(child, directory ? `${directory}/${entry.name}` : entry.name);
    }
  }
}

// Resolves to objects with a `file` and its relative `directory`. Call it while the drop event is dispatched.
export async function listDroppedFiles({ items }) {
  const fileItems = [...items].filter(({ kind }) => kind === "file");
  const roots = fileItems.map((item) => ({ entry: item.webkitGetAsEntry(), file: item.getAsFile() }));
  const files = [];
  for (const { entry, file } of roots) {
    if (entry?.isDirectory) files.push(...(await Array.fromAsync(iterateEntry(entry, ""))));
    else files.push({ file, directory: "" });
  }
  return files;
}

// Like `listDroppedFiles`, for the files of an input element.
export function listChosenFiles({ files }) {
  return [...files]
    .filter((file) => !file.webkitRelativePath.split("/").slice(1).some(isIgnoredName))
    .map((file) => ({ file, directory: file.webkitRelativePath.split("/").slice(0, -1).join("/") }));
}
