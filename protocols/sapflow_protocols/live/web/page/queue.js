// The queue: the open cases that are likeliest to be of the chosen class.

const QUEUE_LENGTH = 100;
const QUEUE_SECONDS = 3;
const REST = 4; // times as long as the last scan took, so that an open page takes little of the service
const LEAST_MOVE = 0.03;
// `before` is the queue as it stood at the last verdict, until a later scan has shown what that `moved`.
const queue = { key: null, vertices: null, error: null, time: null, took: 0, seen: null, scan: null, before: null, moved: new Map() };
const defaults = {};
const visited = new Set();

// The labels that a verdict may give without a question. An address cannot add one.
function knownLabels() {
  const { classes, schema, assume, positive } = service.state;
  return [...new Set([...classes, ...(schema?.labels ?? []), assume, positive].filter((label) => label !== null).map(String))];
}

// By default the positive class, and the type that gets the most labels. Neither then changes by itself.
function chosen() {
  const { classes, positive, schema, summary, types } = service.state;
  const [labels, asked] = [knownLabels(), Object.fromEntries(place())];
  if (classes.length > 1 && !labels.includes(defaults.label)) {
    const trials = (type) => summary.types[type]?.trials ?? 0;
    Object.assign(defaults, { label: String(positive), type: types.toSorted((a, b) => trials(b) - trials(a))[0] });
  }
  const label = [asked.label, schema?.positive, defaults.label, positive].map((each) => each?.toString()).find((each) => labels.includes(each)) ?? null;
  const type = offeredTypes().includes(asked.type) ? asked.type : schema ? "row" : (defaults.type ?? "");
  return { label, type, by: schema?.value && asked.by === "value" ? "value" : "probability" };
}

// A type that has never had a label has no queue, unless a schema makes it an entity.
function offeredTypes() {
  const { schema, summary, types } = service.state;
  if (schema) return [...new Set(["row", ...types])];
  const inUse = Object.values(summary.types ?? {}).filter((each) => each.vertices > 0);
  return types.length === inUse.length ? ["", ...types] : types;
}

function showChoices() {
  const [{ schema }, { label, type, by }, types] = [service.state, chosen(), offeredTypes()];
  fill("label", ...knownLabels().sort().map((each) => new Option(each, each)));
  fill("type", ...types.map((each) => new Option(schema ? plural(nounOf(each)) : each || "any type", each)));
  [byId("label").value, byId("type").value, byId("by").value] = [label, type, by];
  byId("type").parentElement.hidden = !types.some(Boolean);
  byId("by").parentElement.hidden = !schema?.value;
  byId("choices").hidden = label === null;
  byId("watch").hidden = label === null || !may("send");
}

const exists = (label) => service.state.classes.map(String).includes(String(label));

async function loadQueue(isForced = false) {
  const [choice, seen] = [chosen(), version()];
  const key = JSON.stringify(choice);
  if (key !== queue.key) Object.assign(queue, { key, vertices: null, error: null, time: null, before: null, moved: new Map() });
  else if (isForced && queue.scan && queue.took > QUEUE_SECONDS) return; // or a busy analyst would never see it end
  else if (!isForced && (document.hidden || queue.scan || (seen === queue.seen && !queue.error))) return;
  else if (!isForced && now() - queue.ended < Math.max(QUEUE_SECONDS, REST * queue.took)) return;
  queue.scan?.abort();
  const [scan, start, { before }] = [(queue.scan = exists(choice.label) ? new AbortController() : null), now(), queue];
  if (!scan) queue.vertices = null;
  showQueue();
  if (!scan) return;
  const reply = await call(`dashboard/queue?${new URLSearchParams({ ...choice, k: QUEUE_LENGTH })}`, { signal: scan.signal });
  if (scan !== queue.scan) return;
  Object.assign(queue, { scan: null, error: reply.error, ended: now(), took: reply.error ? 0 : now() - start, seen });
  if (reply.code === 400) Object.assign(queue, { vertices: null, time: null });
  else if (!reply.error) {
    const isCurrent = before === queue.before; // or else a verdict has come since the scan began
    Object.assign(queue, { vertices: reply.vertices.filter((each) => isCurrent || String(each.vertex) !== queue.settled), time: now() });
    if (isCurrent && before) Object.assign(queue, { moved: moves(before, reply.vertices), before: null });
  }
  showQueue();
  showDecisions();
}

// A case that has only moved up into a free place at the end has not moved.
function moves(before, after) {
  const old = new Map(before.map(({ vertex, probability }) => [String(vertex), probability]));
  const lastOld = after.findLastIndex(({ vertex }) => old.has(String(vertex)));
  const marks = after.map(({ vertex, probability }, i) => {
    if (!old.has(String(vertex))) return [String(vertex), (i < lastOld || lastOld < 0) && { text: "new", title: "New here since the last verdict" }];
    const [from, change] = [old.get(String(vertex)), probability - old.get(String(vertex))];
    const text = `${change > 0 ? "▲" : "▼"}${Math.round(100 * Math.abs(change))}`;
    return [String(vertex), Math.abs(change) >= LEAST_MOVE && { text, title: `It was ${percent(from)} before the last verdict` }];
  });
  return new Map(marks.filter(([, mark]) => mark));
}

function showQueue() {
  const [{ vertices, error, moved }, { label }, current] = [queue, chosen(), place().get("case")];
  const stop = Math.max(0, (vertices ?? []).findIndex(({ vertex }) => String(vertex) === current));
  const rows = (vertices ?? []).map((each, i) => {
    const [name, mark] = [String(each.vertex), moved.get(String(each.vertex))];
    return caseRow(
      each,
      { key: name, classes: `${name === current ? "current" : ""} ${mark ? "moved" : ""}`, href: caseAddress(name), isStop: i === stop },
      element("span", "quiet", String(i + 1)),
      element("span", "name", name),
      mark
        ? element("b", { class: "mark", title: mark.title }, mark.text)
        : "expected_loss" in each
          ? element("span", { class: "loss", title: "Expected loss" }, decimal(each.expected_loss))
          : bar(each.probability, colourOf(label)),
      element("span", "number", percent(each.probability)),
    );
  });
  const asked = place().get("label");
  const stray = asked !== null && label !== null && asked !== label ? `There is no label "${asked}", so this is the queue for ${label}.` : "";
  fill("queue-note", error ?? stray);
  fill("queue", ...(rows.length || error ? rows : [empty(whyEmpty())]));
  showAges();
}

function whyEmpty() {
  const [{ label, type }, { assume }] = [chosen(), service.state];
  if (label === null) return `The queue fills once some ${plural(noun())} have labels.`;
  const awaited = [label, assume].find((each) => each !== null && !exists(each));
  if (awaited !== undefined) return `The queue fills once some ${noun()} is ${awaited}.`;
  return queue.vertices ? `No ${nounOf(type)} waits for a verdict.` : `Scoring every ${nounOf(type)}…`;
}

function noteVerdict(vertex, isSettled) {
  Object.assign(queue, { before: queue.vertices && [...queue.vertices], moved: new Map(), settled: isSettled ? String(vertex) : null });
  queue.vertices &&= queue.vertices.filter((each) => String(each.vertex) !== queue.settled);
  showQueue();
}

// The highest that this page has not opened yet; or else the one below.
function nextInQueue() {
  const [names, current] = [(queue.vertices ?? []).map((each) => String(each.vertex)), place().get("case")];
  visited.add(current);
  return names.find((name) => !visited.has(name)) ?? names[names.indexOf(current) + 1];
}
