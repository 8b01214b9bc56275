// The queue: the unlabelled vertices that are likeliest to be of the chosen class.

const QUEUE_LENGTH = 100;
const QUEUE_SECONDS = 3;
const REST = 4; // times as long as the last scan took, so that an open page takes little of the service
const queue = { key: null, vertices: null, error: null, time: null, took: 0, seen: null, scan: null };
const defaults = {};
const visited = new Set();

// By default the rarest class, and the type that gets the most labels. Neither then changes by itself.
function chosen() {
  const { classes, summary } = service.state;
  const types = Object.entries(summary.types ?? {}).filter(([, type]) => type.trials > 0);
  if (classes.length > 1 && !classes.map(String).includes(defaults.label)) {
    defaults.label = String(classes[0]);
    defaults.type = types.sort((a, b) => b[1].trials - a[1].trials)[0]?.[0];
  }
  const label = place().get("label") ?? defaults.label ?? (classes.length ? String(classes[0]) : null);
  return { label, type: place().get("type") ?? defaults.type ?? "" };
}

function showChoices() {
  const [{ classes, summary }, { label, type }] = [service.state, chosen()];
  const options = (values, current) => [...new Set([...values, current])].sort().map((value) => new Option(value || "any type", value));
  const types = Object.entries(summary.types ?? {}).filter(([, each]) => each.vertices > 0);
  fill("label", ...(label === null ? [] : options(classes.map(String), label)));
  fill("type", ...options(["", ...types.map(([name]) => name)], type));
  [byId("label").value, byId("type").value] = [label, type];
  byId("type").parentElement.hidden = !types.length && !type;
  byId("choices").hidden = byId("watch").hidden = label === null;
}

async function loadQueue(isForced = false) {
  const [{ label, type }, seen] = [chosen(), version()];
  const key = JSON.stringify([label, type]);
  if (key !== queue.key) Object.assign(queue, { key, vertices: null, error: null, time: null });
  else if (isForced && queue.scan && queue.took > QUEUE_SECONDS) return; // or a busy analyst would never see it end
  else if (!isForced && (document.hidden || queue.scan || (seen === queue.seen && !queue.error))) return;
  else if (!isForced && now() - queue.ended < Math.max(QUEUE_SECONDS, REST * queue.took)) return;
  queue.scan?.abort();
  const [scan, start] = [(queue.scan = label === null ? null : new AbortController()), now()];
  showQueue();
  if (!scan) return;
  const reply = await call(`dashboard/queue?${new URLSearchParams({ label, type, k: QUEUE_LENGTH })}`, { signal: scan.signal });
  if (scan !== queue.scan) return;
  Object.assign(queue, { scan: null, error: reply.error, ended: now(), took: reply.error ? 0 : now() - start, seen });
  if (!reply.error) Object.assign(queue, { vertices: reply.vertices, time: now() });
  else if (reply.code === 400) Object.assign(queue, { vertices: null, time: null });
  showQueue();
  showCase();
}

function showQueue() {
  const [{ vertices, error }, { label }, current] = [queue, chosen(), place().get("case")];
  const rows = (vertices ?? []).map(({ vertex, probability }, i) =>
    element(
      "a",
      { class: `row${String(vertex) === current ? " current" : ""}`, href: address({ case: vertex, to: null }), title: String(vertex) },
      element("span", "quiet", String(i + 1)),
      element("span", "name", String(vertex)),
      bar(probability, colourOf(label)),
      element("span", "number", percent(probability)),
    ),
  );
  const { assume = null, classes = [] } = service.state ?? {};
  const waits = assume !== null && !classes.map(String).includes(String(assume));
  const done = waits ? `The queue fills once some vertex is ${assume}.` : "Every such vertex has a label.";
  const nothing = label === null ? "The queue fills once some vertices have labels." : vertices ? done : "Scoring every vertex…";
  fill("queue-note", error ?? "");
  fill("queue", ...(rows.length || error ? rows : [empty(nothing)]));
  showAges();
}

function dropFromQueue(vertex) {
  queue.vertices &&= queue.vertices.filter((each) => String(each.vertex) !== String(vertex));
  showQueue();
}

// The highest that this page has not opened yet; or else the one below.
function nextInQueue(vertex) {
  const names = (queue.vertices ?? []).map((each) => String(each.vertex));
  visited.add(String(vertex));
  return names.find((name) => !visited.has(name)) ?? names[names.indexOf(String(vertex)) + 1];
}
