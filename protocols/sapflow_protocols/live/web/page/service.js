// Calls to the service, and how it stands.

const PATIENCE = 4; // seconds, after which figures count as stale

// `state` is the last status, `taken` when its figures were read, and `fault` why no newer one has come.
const service = { state: null, heard: now(), taken: null, fault: null, isRecovering: false };

// Never throws: a failure is `{ error }`, with the `code` of the reply if there was one.
async function call(path, options = {}) {
  const token = sessionStorage.getItem("token");
  try {
    const response = await fetch(path, { ...options, headers: token ? { Authorization: `Bearer ${token}` } : {} });
    const body = await response.json();
    return response.ok ? body : { error: body.error ?? body.rejected[0].cause, code: response.status };
  } catch (error) {
    return { error: "The service did not answer.", isSlow: error.name === "TimeoutError" };
  }
}

// It changes whenever an answer may have.
function version() {
  const { events, retraining, vertex_retraining: vertices } = service.state.summary;
  return events + retraining.runs + vertices.runs;
}

const within = (seconds) => ({ signal: AbortSignal.timeout(1000 * seconds) });

const may = (what) => service.state.user.may === "send" || service.state.user.may === what;

// Null once the event is journalled and applied. Otherwise the fault's `text`, and whether the engine `isAgainst` it.
async function send(event) {
  const reply = await call("events", { method: "POST", body: JSON.stringify(event), ...within(15) });
  if (reply.error && !reply.code) return { text: "The service did not answer, so this may or may not have been saved." };
  const cause = reply.error ?? reply.rejected[0]?.cause;
  return cause ? { text: `Not saved: ${cause}.`, isAgainst: !reply.error } : null;
}

function showStanding() {
  const { state, heard, taken, fault, isRecovering } = service;
  const [silence, age] = [now() - heard, now() - taken];
  const isLocked = fault?.code === 401;
  let [status, trouble] = [state?.status ?? "connecting", TROUBLES[state?.status]];
  if (isLocked) [status, trouble] = ["needs a token", null];
  else if (fault?.code) [status, trouble] = ["refused", fault.error];
  else if (fault && !fault.isSlow) [status, trouble] = ["no connection", "The service cannot be reached."];
  else if (silence > PATIENCE) [status, trouble] = ["not answering", `The service has not answered for ${span(silence)}.`];
  else if (isRecovering) [status, trouble] = ["recovering", TROUBLES.recovering];
  else if (state && age > PATIENCE + 1) [status, trouble] = ["busy", "The engine is on one long piece of work, and all else waits."];
  else if (state?.stall) trouble += ` (${state.stall})`;
  const isStale = state !== null && (Boolean(fault) || isRecovering || age > PATIENCE);
  const isStandby = status === "ready" && state.role === "standby";
  const leader = state?.leader ? `the leader, at ${state.leader}` : "the leader, once there is one";
  fill("status", status === "ready" ? (state.role ?? status) : status);
  fill("age", state && !isLocked ? `figures from ${ago(taken)}` : "");
  fill("trouble", trouble ? element("p", "card warning bad", trouble, isStale ? ` The figures below are from ${clock(taken)}.` : "") : null);
  if (isStandby) fill("trouble", element("p", "card warning", `This is a standby. It shows everything, but verdicts go to ${leader}.`));
  byId("status").classList.toggle("ready", status === "ready");
  byId("board").classList.toggle("stale", isStale);
  [byId("login").hidden, byId("board").hidden] = [!isLocked, isLocked || !state];
  fill("login-note", isLocked && sessionStorage.getItem("token") !== null ? "That token is wrong." : "");
}
