// Shows a new key once. Neither it nor the key that made it stays in the page.

const [form, created, key] = ["create-key", "created", "created-key"].map((id) => document.getElementById(id));

form.addEventListener("call:done", (event) => {
  key.textContent = event.detail.key;
  form.closest("dialog").close();
  created.showModal();
});
form.closest("dialog").addEventListener("close", () => form.reset());
created.addEventListener("close", () => key.replaceChildren());
