// Forms that report their result in place, in an element of the class "result".

import { findElement } from "./common.js";

export function showResult(form, text, style = "") {
  Object.assign(findElement(".result", form), { textContent: text, className: text ? `result notice ${style}` : "result" });
}

// Calls `operation` with the submit event, unless the previous call is still running, and shows its error.
export function handleSubmit(form, operation) {
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (form.ariaBusy) return;
    form.ariaBusy = "true";
    showResult(form, "");
    try {
      await operation(event);
    } catch (error) {
      showResult(form, error.message, "bad");
    } finally {
      form.ariaBusy = null;
    }
  });
}
