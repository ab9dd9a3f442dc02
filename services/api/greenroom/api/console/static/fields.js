// Forms over exact JSON. A field writes its own place and no other, so whatever the form does not know is kept.
// A part of a form is a function of the form and a path, which gives its element.

import { element } from "./console.js";
import { NotJson, Numeral, isNumeral, pointerTo, read, setAt, valueAt, write } from "./exact_json.js";

const pathOf = (path, key) => [...path, ...(key === "" ? [] : key.split("."))];
const button = (text, ariaLabel, onclick) => element("button", { type: "button", className: "small quiet", ariaLabel, onclick }, text);

function placed(node, path) {
  node.dataset.place = pointerTo(path);
  return node;
}

const KINDS = {
  line: { tag: "input", fits: (value) => typeof value === "string" && !/[\r\n]/.test(value), show: String, take: String },
  text: { tag: "textarea", fits: (value) => typeof value === "string", show: String, take: String },
  // What is no number goes in as text, and the server says what it expected.
  number: {
    tag: "input",
    fits: (value) => value instanceof Numeral || typeof value === "string",
    show: (value) => value.text ?? value,
    take: (typed) => (isNumeral(typed.trim()) ? new Numeral(typed.trim()) : typed),
  },
  json: { tag: "textarea", fits: () => true, show: write, take: read },
};

function labelled(label, control, path, hint) {
  const shown = element("div", { className: "field" }, element("label", {}, element("span", {}, label), control));
  if (hint) shown.append(element("small", { className: "muted" }, hint));
  return placed(shown, path);
}

/** A value of another type than the field's is edited as JSON. `keep` writes "" for an empty field. */
const input = (wanted) => (key, label, { hint, keep, ...properties } = {}) => (form, parent) => {
  const path = pathOf(parent, key);
  const value = valueAt(form.value, path);
  const absent = value === undefined || (value === null && wanted !== KINDS.json);
  const kind = absent || wanted.fits(value) ? wanted : KINDS.json;
  const control = element(kind.tag, { ...properties, value: absent ? "" : kind.show(value), readOnly: form.readOnly });
  if (kind === KINDS.json) Object.assign(control, { className: "mono", spellcheck: false });
  const shown = labelled(label, control, path, hint);
  const fault = element("div", { className: "fault" });
  // A textarea gives every line ending as \n.
  const ending = kind === KINDS.text && !absent && /\r\n/.test(value) && !/(?<!\r)\n/.test(value) ? "\r\n" : "\n";
  control.oninput = () => {
    const typed = control.value.replaceAll("\n", ending);
    try {
      setAt(form.value, path, typed ? kind.take(typed) : keep || key === "" ? "" : undefined);
      control.setCustomValidity("");
      fault.remove();
    } catch (error) {
      if (!(error instanceof NotJson)) throw error;
      control.setCustomValidity((fault.textContent = `This is not JSON. ${error.message.replaceAll("`", "")}`));
      shown.append(fault);
    }
    form.changed();
  };
  return shown;
};

export const line = input(KINDS.line);
export const text = input(KINDS.text);
export const number = input(KINDS.number);
export const json = input(KINDS.json);

/** Options are pairs of a value and its label. `then` may adjust the rest, and the form is drawn again. */
export const choice = (key, label, options, then) => (form, parent) => {
  const path = pathOf(parent, key);
  const value = valueAt(form.value, path);
  const all = options.some(([each]) => each === value) ? options : [...options, [value, write(value) ?? "Not set"]];
  const control = element("select", { disabled: form.readOnly }, ...all.map(([each, name]) => new Option(name, name, false, each === value)));
  control.onchange = () => {
    const [chosen] = all[control.selectedIndex];
    if (!then) {
      setAt(form.value, path, chosen);
      return form.changed();
    }
    if (!form.restructure(() => (setAt(form.value, path, chosen), then(form.value)), path)) control.selectedIndex = all.findIndex(([each]) => each === value);
  };
  return labelled(label, control, path);
};

/** Unticked, the key is left out. */
export const checkbox = (key, label) => (form, parent) => {
  const path = pathOf(parent, key);
  const control = element("input", { type: "checkbox", checked: valueAt(form.value, path) === true, disabled: form.readOnly });
  control.onchange = () => {
    setAt(form.value, path, control.checked || undefined);
    form.changed();
  };
  return placed(element("div", { className: "field checkbox" }, element("label", {}, label, control)), path);
};

const drawn = (parts, form, path) => parts.map((part) => part(form, path));

export const columns = (...parts) => (form, path) => element("div", { className: "columns" }, ...drawn(parts, form, path));

export const section = (title, ...parts) => (form, path) =>
  element("fieldset", { className: "part" }, element("legend", {}, title), element("div", { className: "stack" }, ...drawn(parts, form, path)));

/** Open at first where one of the keys has a value. */
export const folded = (title, keys, ...parts) => (form, path) => {
  const id = pointerTo([...path, title]);
  const open = form.opened.get(id) ?? keys.some((key) => valueAt(form.value, pathOf(path, key)) !== undefined);
  const shown = element("details", { open }, element("summary", {}, title), element("div", { className: "stack" }, ...drawn(parts, form, path)));
  shown.ontoggle = () => form.opened.set(id, shown.open);
  return shown;
};

/** `blank` is a new item's JSON, and `partsOf` gives an item's parts from its label and value. */
export const list = (key, noun, blank, partsOf) => (form, parent) => {
  const path = pathOf(parent, key);
  const items = valueAt(form.value, path) ?? [];
  if (!Array.isArray(items)) return json(key, noun)(form, parent);
  const rows = items.map((item, at) => {
    const [label, own] = [`${noun} ${at + 1}`, [...path, at]];
    const remove = form.readOnly ? "" : button("Remove", `Remove ${label.toLowerCase()}`, () => form.restructure(() => setAt(form.value, own), path));
    if (!blank.startsWith("{")) return element("div", { className: "item" }, ...drawn(partsOf(label, item), form, own), remove);
    const parts = item instanceof Map ? partsOf(label, item) : [json("", label)];
    const up = at && !form.readOnly ? button("Move up", `Move ${label.toLowerCase()} up`, () => form.restructure(() => items.splice(at - 1, 2, item, items[at - 1]), [...path, at - 1])) : "";
    const head = element("div", { className: "row" }, element("strong", {}, label), element("span", { className: "push" }), up, remove);
    return placed(element("div", { className: "entry stack", role: "group", ariaLabel: label }, head, ...drawn(parts, form, own)), own);
  });
  const end = [...path, items.length];
  const add = button(`Add ${noun.toLowerCase()}`, null, () => form.restructure(() => setAt(form.value, end, read(blank)), end));
  add.className = "small add";
  return placed(element("div", { className: `stack tight list${rows.length ? "" : " bare"}` }, ...rows, form.readOnly ? "" : add), path);
};

export const texts = (key, noun, options) => list(key, noun, '""', (label) => [text("", label, options)]);

export class Form {
  opened = new Map();

  /** `partsOf` gives the parts for a value, and `changed` is called after each edit. */
  constructor(root, partsOf, changed) {
    Object.assign(this, { root, partsOf, changed, readOnly: "readOnly" in root.dataset });
  }

  show(value) {
    this.value = value;
    this.root.replaceChildren(...drawn(this.partsOf(value), this, []));
  }

  get unfinished() {
    return this.root.querySelector(":is(input, textarea):invalid");
  }

  /** False, with the field in view, while one holds text that is not yet part of the value. */
  isFinished() {
    const field = this.unfinished;
    if (field) this.reveal(field).reportValidity();
    return !field;
  }

  reveal(node) {
    for (let fold = node.closest("details"); fold; fold = fold.parentElement.closest("details")) fold.open = true;
    return node;
  }

  /** The element of this pointer, or of the nearest one above it. */
  nearest(pointer) {
    const around = [...this.root.querySelectorAll("[data-place]")].filter((node) => `${pointer}/`.startsWith(`${node.dataset.place}/`));
    return around.sort((one, other) => other.dataset.place.length - one.dataset.place.length)[0];
  }

  restructure(change, focused) {
    if (!this.isFinished()) return false;
    change();
    this.show(this.value);
    this.changed();
    this.nearest(pointerTo(focused))?.querySelector("input, textarea, select, .add")?.focus();
    return true;
  }
}
