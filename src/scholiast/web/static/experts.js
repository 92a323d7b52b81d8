// Creating an expert, and then opening it.

import { findElement, postToApi } from "./common.js";
import { handleSubmit } from "./forms.js";

const form = findElement("#new-expert");

handleSubmit(form, async () => {
  const body = { name: form.expert.value, persona: form.persona.value, copy_model: form.copy_model?.checked ?? false };
  const { name } = await postToApi("experts", body);
  location.assign(`${form.dataset.expertsUrl}${name}/`);
});
