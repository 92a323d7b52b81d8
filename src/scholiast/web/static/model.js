// Testing the chat model, and connecting another one.

import { findElement, postToApi, refreshElements, runWithProgress } from "./common.js";
import { handleSubmit, showResult } from "./forms.js";

const connectForm = findElement("#connect-model");
const testForm = findElement("#test-model");

async function runTest(form, path, body, successMessage) {
  const result = await runWithProgress(form, (onProgress) => postToApi(path, body, onProgress));
  if (result?.type !== "ModelTest") throw new Error("The connection ended before the test did.");
  showResult(form, `${result.name} ${successMessage} ${result.warning}`, result.warning ? "warn" : "good");
}

function updateAddressField() {
  const { provider, base_url: address } = connectForm;
  address.required = provider.value === "compatible";
  address.placeholder = address.required ? "http://localhost:8000/v1" : provider.selectedOptions[0].dataset.baseUrl || "The provider's usual address";
}

handleSubmit(testForm, () => runTest(testForm, "model/test", {}, "responds."));
handleSubmit(connectForm, async () => {
  const { provider, model, base_url: address, api_key: key } = connectForm;
  const body = { name: `${provider.value}:${model.value.trim()}`, base_url: address.value, api_key: key.value };
  await runTest(connectForm, "model", body, "responds, and is saved.");
  key.value = "";
  showResult(testForm, "");
  await refreshElements(location.href, "#current-model");
});
// One provider's address and key must not be sent with another provider's model.
connectForm.provider.addEventListener("change", () => {
  connectForm.base_url.value = "";
  connectForm.api_key.value = "";
  updateAddressField();
});
updateAddressField();
