// A link fills the form but never sends it: a stranger's link would sign the visitor in to the stranger's company.
function takeLink() {
  const link = new URLSearchParams(location.hash.slice(1)).get("link");
  if (!link) return;
  history.replaceState(null, "", location.pathname + location.search);
  const form = document.querySelector("form.gate");
  form.elements.link.value = link;
  form.elements.key.disabled = true;
  document.getElementById("by-key").hidden = true;
  document.getElementById("by-link").hidden = false;
  form.querySelector("button").focus();
}

takeLink();
addEventListener("hashchange", takeLink);
