// Shows a new key once. Neither it nor the key that made it stays in the page.

import { byId } from "./console.js";

const [form, created, key] = ["create-key", "created", "created-key"].map(byId);

form.addEventListener("call:done", (event) => {
  key.textContent = event.detail.key;
  form.closest("dialog").close();
  created.showModal();
});
form.closest("dialog").addEventListener("close", () => form.reset());
created.addEventListener("close", () => key.replaceChildren());
