// Small parts of the page. Names, labels and causes are users' text: they reach it only as text nodes.

const byId = (id) => document.getElementById(id);
const words = (key) => key.replaceAll("_", " ");
const count = (n) => Math.round(n).toLocaleString("en-US");
const counted = (n, one, many = `${one}s`) => `${count(n)} ${n === 1 ? one : many}`;
const decimal = (x) => (Number.isInteger(x) || Math.abs(x) >= 1000 ? count(x) : String(Number(x.toPrecision(3))));
const percent = (x) => (x === null ? "–" : `${(Math.round(1000 * x) / 10 + 0).toFixed(1)}%`);
const duration = (s) => (s < 1 ? `${decimal(1000 * s)}\u00a0ms` : `${decimal(s)}\u00a0s`);
const clock = (time) => new Date(1000 * time).toLocaleTimeString("en-GB");
const moment = (time) => new Date(1000 * (time ?? NaN)).toJSON()?.slice(0, 16).replace("T", " ");
const now = () => Date.now() / 1000;

function span(seconds) {
  return seconds < 100 ? `${count(seconds)} s` : seconds < 6000 ? `${count(seconds / 60)} min` : `${count(seconds / 3600)} h`;
}

const ago = (time) => (now() - time < 2.5 ? "just now" : `${span(now() - time)} ago`);

function furnish(made, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) if (value !== "") made.setAttribute(name, value);
  made.append(...children.filter((child) => child !== null && child !== false));
  return made;
}

// `attributes` may be just the class.
function element(tag, attributes, ...children) {
  return furnish(document.createElement(tag), typeof attributes === "string" ? { class: attributes } : attributes, children);
}

const shape = (tag, attributes, ...children) =>
  furnish(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// Only what has changed is replaced, and nothing while it is selected, so that text can be copied.
function fill(id, ...children) {
  const [holder, selection] = [byId(id), getSelection()];
  const isSelected = (node) => !selection.isCollapsed && selection.containsNode(node, true);
  if (holder.dataset.still === "selected" && isSelected(holder)) return;
  const fresh = [...element("div", "", ...children).childNodes];
  fresh.forEach((child, i) => {
    const old = holder.childNodes[i];
    if (!old) holder.append(child);
    else if (!old.isEqualNode(child)) old.replaceWith(child);
  });
  while (holder.childNodes.length > fresh.length) holder.lastChild.remove();
}

const empty = (text) => element("p", "empty", text);

// A press of it calls `actions[action]` with the values.
const actions = {};
const button = (className, action, values, ...children) =>
  element("button", { type: "button", class: className, "data-action": action, "data-values": JSON.stringify(values) }, ...children);

// A class keeps the colour that it first got: red for the rarest, blue for the commonest.
const colours = new Map();
const OTHER_COLOURS = 6;

function colourClasses(classes) {
  if (classes.length < 2) return;
  for (const label of [classes[0], classes.at(-1), ...classes]) {
    const n = colours.size;
    if (!colours.has(String(label))) colours.set(String(label), n < 2 ? n : 2 + ((n - 2) % OTHER_COLOURS));
  }
}

const colourOf = (label) => (label === null ? "unlabelled" : `class-${colours.get(String(label)) ?? "other"}`);
const chip = (label, note = "") => element("span", `chip ${colourOf(label)}`, `${label}${note}`);

function bar(share, colour = "class-other") {
  const filled = element("div", "");
  filled.style.width = percent(share);
  return element("div", `bar ${colour}`, filled);
}

// `numeric` says which columns are set to the right.
function table(header, rows, numeric = () => false) {
  const row = (tag, cells) => element("tr", "", ...cells.map((c, i) => element(tag, numeric(i) ? "number" : "", c)));
  return element("table", "", ...(header ? [row("th", header)] : []), ...rows.map((cells) => row("td", cells)));
}

// The part after the # says what is open, and never reaches the service.
const place = () => new URLSearchParams(location.hash.slice(1));

function address(changes) {
  const parts = place();
  for (const [key, value] of Object.entries(changes)) value === null ? parts.delete(key) : parts.set(key, value);
  return `#${parts}`;
}

const nameLink = (name, changes = {}) =>
  element("a", { class: "name", href: address({ case: name, to: null, ...changes }), title: String(name) }, String(name));
