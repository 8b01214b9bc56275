// Joins the parts: what is fetched when, and what each control does.

async function refresh() {
  const [asked, state] = [now(), await call("dashboard/status", within(3 * PATIENCE))];
  if (asked < service.asked) return; // a later one has overtaken it
  Object.assign(service, { asked, fault: state.error ? state : null, isRecovering: !state.error && !state.summary });
  if (!state.error) service.heard = now();
  if (state.summary) Object.assign(service, { state, taken: now() - state.age });
  showStanding();
  if (!state.summary) return;
  colourClasses(state);
  showHealth(state);
  showReview();
}

function showReview(isForced = false) {
  if (!service.state) return;
  showChoices();
  loadAlerts();
  loadQueue();
  loadCase(isForced);
  showDecisions();
}

// What has seen the latest event is as fresh as the last status.
function showAges() {
  const asOf = ({ time, seen }) => ago(seen === version() ? Math.max(time, service.taken) : time);
  fill("queue-age", queue.time ? `as of ${asOf(queue)}${queue.scan && queue.took > 1 ? "; scoring again…" : ""}` : "");
  fill("case-age", opened.time && !opened.shown.error ? `as of ${asOf(opened)}` : "");
}

function onSubmit(id, act) {
  byId(id).addEventListener("submit", (event) => {
    event.preventDefault();
    act();
  });
}

onSubmit("ask", () => {
  const target = caseAddress(byId("vertex").value, { to: byId("to").value || null });
  opened.key = null;
  byId("ask").querySelector("button").focus(); // so that the keys give verdicts again
  if (target === location.hash) loadCase();
  else location.hash = target;
});

onSubmit("watch", () => actions.watch(chosen().label, chosen().type, Number((byId("above").value / 100).toPrecision(12))));

onSubmit("login", () => {
  sessionStorage.setItem("token", byId("token").value.replace(/[^ -~]/g, "").trim());
  fill("login-note", "Checking…");
  refresh();
});

for (const id of ["label", "type", "by"]) byId(id).addEventListener("change", () => (location.hash = address({ [id]: byId(id).value })));

// The second click of two would undo a second verdict, or skip a case.
document.addEventListener("click", ({ target, detail: clicks }) => {
  const { action, values } = target.closest("[data-action]:not([aria-disabled=true])")?.dataset ?? {};
  if (action && (clicks < 2 || action.endsWith("Page"))) actions[action](...JSON.parse(values));
});

const KEYS = {
  c: () => byId("confirm").click(),
  x: () => byId("clear").click(),
  n: () => byId("next").click(),
  u: () => actions.undo(),
  "/": () => (byId("vertex").focus(), byId("vertex").select()),
};

document.addEventListener("keydown", (event) => {
  const { target, key } = event;
  if (event.ctrlKey || event.metaKey || event.altKey || target.matches("input, select") || byId("board").hidden) return;
  const neighbour = target.matches(".row") && { ArrowDown: target.nextElementSibling, ArrowUp: target.previousElementSibling }[key];
  if (neighbour) neighbour.focus();
  else if (Object.hasOwn(KEYS, key.toLowerCase()) && !event.repeat) KEYS[key.toLowerCase()]();
  else return;
  event.preventDefault();
});

addEventListener("hashchange", () => {
  if (!service.state) return;
  showReview(true);
  showQueue();
});

addEventListener("resize", () => service.state && showCase());

setInterval(() => {
  showStanding();
  if (service.state) showAges();
}, 500);

(function keepRefreshing() {
  refresh().finally(() => setTimeout(keepRefreshing, 1000));
})();
