// Joins the parts: what is fetched when, and what each control does.

async function refresh() {
  const [asked, state] = [now(), await call("dashboard/status", within(3 * PATIENCE))];
  if (asked < service.asked) return; // a later one has overtaken it
  Object.assign(service, { asked, fault: state.error ? state : null });
  if (!state.error) Object.assign(service, { state, heard: now(), taken: now() - state.age });
  showStanding();
  if (state.error) return;
  colourClasses(state.classes);
  showHealth(state);
  showReview();
}

function showReview(isForced = false) {
  if (!service.state) return;
  showChoices();
  showAlerts(service.state);
  loadQueue();
  loadCase(isForced);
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
  const target = address({ case: byId("vertex").value, to: byId("to").value || null });
  opened.key = null;
  if (target === location.hash) loadCase();
  else location.hash = target;
});

onSubmit("watch", () => actions.watch(chosen().label, chosen().type, Number((byId("above").value / 100).toPrecision(12))));

onSubmit("login", () => {
  sessionStorage.setItem("token", byId("token").value.replace(/[^ -~]/g, "").trim());
  fill("login-note", "Checking…");
  refresh();
});

for (const id of ["label", "type"]) byId(id).addEventListener("change", () => (location.hash = address({ [id]: byId(id).value })));

// The second click of two could land on the button that has taken the first one's place.
document.addEventListener("click", ({ target, detail: clicks }) => {
  const { action, values } = target.closest("[data-action]")?.dataset ?? {};
  if (action && clicks < 2) actions[action](...JSON.parse(values));
});

addEventListener("hashchange", ({ oldURL }) => {
  if (!service.state) return;
  showReview(true);
  showQueue();
  const hasMoved = new URLSearchParams(new URL(oldURL).hash.slice(1)).get("case") !== place().get("case");
  const { top } = byId("case").getBoundingClientRect();
  if (hasMoved && (top < 0 || top > innerHeight / 2)) byId("case").scrollIntoView();
});

addEventListener("resize", () => service.state && showCase());

setInterval(() => {
  showStanding();
  if (service.state) showAges();
}, 500);

(function keepRefreshing() {
  refresh().finally(() => setTimeout(keepRefreshing, 1000));
})();
