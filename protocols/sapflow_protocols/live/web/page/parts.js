// Small parts of the page. Names, labels and causes are users' text: they reach it only as text nodes.

const byId = (id) => document.getElementById(id);
const words = (key) => key.replaceAll("_", " ");
const count = (n) => Math.round(n).toLocaleString("en-US");
const plural = (noun) => (noun === "vertex" ? "vertices" : noun.replace(/([^aeiou])y$/, "$1ie").replace(/(s|x|ch|sh)$/, "$1e") + "s");
const counted = (n, noun) => `${count(n)} ${n === 1 ? noun : plural(noun)}`;
const capital = (text) => text.replace(/^./, (first) => first.toUpperCase());
const cell = (value) => (typeof value === "number" ? value.toLocaleString("en-US", { maximumSignificantDigits: 15 }) : String(value ?? "–"));
const decimal = (x) => (Number.isInteger(x) || Math.abs(x) >= 1000 ? count(x) : String(Number(x.toPrecision(3))));
const percent = (x) => (x === null ? "–" : `${(Math.round(1000 * x) / 10 + 0).toFixed(1)}%`);
const duration = (s) => (s < 1 ? `${decimal(1000 * s)}\u00a0ms` : `${decimal(s)}\u00a0s`);
const clock = (time) => new Date(1000 * time).toLocaleTimeString("en-GB");
const moment = (time) => new Date(1000 * (time ?? NaN)).toJSON()?.slice(0, 16).replace("T", " ");
const now = () => Date.now() / 1000;

function span(seconds) {
  if (seconds >= 3 * 86400) return `${count(seconds / 86400)} d`;
  return seconds < 100 ? `${count(seconds)} s` : seconds < 6000 ? `${count(seconds / 60)} min` : `${count(seconds / 3600)} h`;
}

const ago = (time) => (now() - time < 2.5 ? "just now" : `${span(now() - time)} ago`);

function furnish(made, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) if (value !== "") made.setAttribute(name, value);
  made.append(...children.filter((child) => child !== null && child !== false && child !== undefined));
  return made;
}

// `attributes` may be just the class.
function element(tag, attributes, ...children) {
  return furnish(document.createElement(tag), typeof attributes === "string" ? { class: attributes } : attributes, children);
}

const shape = (tag, attributes, ...children) =>
  furnish(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// Nodes are changed in place, so that scrolling, a selection and an open `details` outlast a refresh.
// One with a `data-key` stays the same case wherever it moves, so that a press never ends on another.
function patch(holder, fresh) {
  const keyed = new Map([...holder.children].map((each) => [each.dataset.key, each]));
  fresh.forEach((child, i) => {
    const [key, there] = [child.dataset?.key, holder.childNodes[i] ?? null];
    const old = key === undefined ? there : keyed.get(key);
    if (!old || old.dataset?.key !== key) return holder.insertBefore(child, there);
    if (old !== there) holder.insertBefore(old, there);
    if (old.isEqualNode(child)) return;
    if (old.nodeName !== child.nodeName || !(old instanceof Element)) return old.replaceWith(child);
    for (const name of old.getAttributeNames()) if (name !== "open" && !child.hasAttribute(name)) old.removeAttribute(name);
    for (const { name, value } of child.attributes) name === "style" ? (old.style.cssText = value) : old.setAttribute(name, value);
    patch(old, [...child.childNodes]);
  });
  while (holder.childNodes.length > fresh.length) holder.lastChild.remove();
}

// The focus follows its case. If that has gone, it passes to the one that has taken its place.
function fill(id, ...children) {
  const [holder, selection, focused] = [byId(id), getSelection(), document.activeElement];
  if (holder.dataset.still === "selected" && !selection.isCollapsed && selection.containsNode(holder, true)) return;
  const keyed = () => [...holder.querySelectorAll("[data-key]")];
  const place = holder.contains(focused) ? keyed().indexOf(focused) : -1;
  patch(holder, [...element("div", "", ...children).childNodes]);
  if (place < 0 || focused === document.activeElement) return;
  const all = keyed();
  (all.find((each) => each.dataset.key === focused.dataset.key) ?? all[place] ?? all.at(-1))?.focus({ preventScroll: true });
}

const empty = (text) => element("p", "empty", text);

// A press of it calls `actions[action]` with the values.
const actions = {};
const button = (className, action, values, ...children) =>
  element("button", { type: "button", class: className, "data-action": action, "data-values": JSON.stringify(values) }, ...children);

// Unlike `disabled`, this leaves the focus where it is.
function enabled(control, isEnabled) {
  control.setAttribute("aria-disabled", !isEnabled);
  return control;
}

// A class keeps the colour that it first got: red for the positive one, blue for the commonest.
const colours = new Map();
const OTHER_COLOURS = 6;

function colourClasses({ classes, positive, schema }) {
  if (classes.length < 2 && schema?.positive === undefined) return;
  for (const label of [positive, ...classes.toReversed()]) {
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

const caseAddress = (name, changes = {}) => address({ case: name, to: null, offset: null, ...changes });
const nameLink = (name) => element("a", { class: "name", href: caseAddress(name), title: String(name), "data-key": name }, String(name));

// How a case stands, if it is not simply open.
function standing({ label, assumed, closed }) {
  if (label !== null && !assumed) return chip(label);
  if (closed) return element("span", "chip class-other", closed.reason ? `closed: ${closed.reason}` : "closed");
  return assumed ? chip(label, ", assumed") : null;
}

// A line of the queue or of the alerts. Each list is one stop for Tab, and the arrows move within it.
function caseRow({ vertex, time, values }, { key, classes, href, isStop }, ...cells) {
  const parts = Object.entries(values).map(([name, value]) => `${name} ${cell(value)}`);
  const about = [moment(time), ...parts].filter(Boolean).join(" · ");
  return element(
    "a",
    { class: `row ${classes}`, href, title: String(vertex), "data-key": key, tabindex: isStop ? 0 : -1 },
    ...cells,
    about !== "" && element("span", { class: "about quiet", title: about }, about),
  );
}
