// Browsers send a cookie to every port of a host, so the cookie is only half of a session. The
// other half is kept for this origin alone and travels in a header. That is why every page is
// fetched from here, and why no other site can forge a request.

const SESSION = "leastwise-session";
const WANTED = "leastwise-wanted";
const FLOW = "leastwise-flow";
const POLL_MS = 1000;
// A button that has only just appeared must not catch a click that was meant for something else.
const ARMING_MS = 700;
const WANTED_MS = 15 * 60 * 1000;

const one = (selector, root = document) => root.querySelector(selector);
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const parse = (html) => new DOMParser().parseFromString(html, "text/html");

const send = (url, options) =>
  fetch(url, { ...options, headers: { "Leastwise-Session": localStorage.getItem(SESSION) ?? "none" } });

async function post(url, body = {}) {
  const response = await send(url, { method: "POST", body: JSON.stringify(body) }).catch(() => {
    throw new Error("The gate cannot be reached.");
  });
  const answer = await response.json().catch(() => ({}));
  if (response.ok) return answer;
  const cause = answer.error_description ?? `the gate answered ${response.status}`;
  const sentence = `${cause[0].toUpperCase()}${cause.slice(1)}.`;
  throw Object.assign(new Error(sentence), { status: response.status });
}

function complain(error, root = document) {
  one("[data-problem]", root).textContent = error.message;
}

async function show(url) {
  const response = await send(url);
  const page = parse(await response.text());
  if (!one("main", page)) throw new Error(`The gate answered ${response.status}. Reload to try again.`);
  document.title = page.title;
  document.body.replaceWith(page.body);
  prepare(document.body);
  return response;
}

function prepare(root) {
  const styles = {
    full: { dateStyle: "medium", timeStyle: "medium" },
    short: { month: "short", day: "numeric", hour: "numeric", minute: "2-digit" },
  };
  for (const time of all("time[data-style]", root)) {
    time.textContent = new Date(time.dateTime).toLocaleString([], styles[time.dataset.style]);
  }
  for (const place of all("[data-origin]", root)) place.textContent = location.origin;
  for (const fields of all("fieldset[data-arming]", root)) {
    setTimeout(() => (fields.disabled = !fields.closest("[data-pending]")), ARMING_MS);
  }
  tick(root);
}

function tick(root) {
  const words = new Intl.RelativeTimeFormat("en", { style: "short" });
  for (const time of all("time[data-relative]", root)) {
    const seconds = (new Date(time.dateTime) - Date.now()) / 1000;
    const units = [["day", 86400], ["hour", 3600], ["minute", 60]];
    const [unit, size] = units.find(([, size]) => Math.abs(seconds) >= size) ?? [];
    const soon = time.dataset.relative === "past" ? "just now" : "within a minute";
    time.textContent = unit ? words.format(Math.round(seconds / size), unit) : soon;
    time.title = new Date(time.dateTime).toLocaleString();
  }
}

function enter({ session }) {
  const wanted = JSON.parse(localStorage.getItem(WANTED));
  localStorage.removeItem(WANTED);
  localStorage.setItem(SESSION, session);
  location.replace(location.origin + (Date.now() - wanted?.at < WANTED_MS ? wanted.path : "/"));
}

// The secret leaves the address bar and the tab's history before anything else happens.
async function logIn() {
  const { pathname, search, hash } = location;
  history.replaceState(null, "", "/login");
  const flow = sessionStorage.getItem(FLOW) ?? "";
  sessionStorage.removeItem(FLOW);
  try {
    if (pathname === "/login/callback") return enter(await post(pathname, { query: search.slice(1), flow }));
    if (hash) return enter(await post("/login/link", { link: hash.slice(1) }));
    await show("/login");
  } catch (error) {
    await show("/login");
    complain(error);
  }
}

// A settled request keeps its place and its size, so that nothing below it moves.
function settle(card, { status, words }) {
  delete card.dataset.pending;
  card.dataset.status = status;
  const verdict = one("[data-verdict]", card);
  verdict.textContent = verdict.title = words;
  const fields = one("fieldset", card);
  if (fields?.contains(document.activeElement)) card.focus({ preventScroll: true });
  if (fields) fields.disabled = true;
}

async function answer(form, action) {
  const card = form.closest("[data-request]");
  const note = form.elements.note.value.trim();
  if (form.dataset.busy) return;
  form.dataset.busy = "yes";
  complain({ message: "" }, form);
  try {
    const url = `/requests/${encodeURIComponent(card.dataset.request)}/${action}`;
    settle(card, await post(url, action === "reject" && note ? { note } : {}));
  } catch (error) {
    complain(error, form);
  }
  delete form.dataset.busy;
}

async function refresh() {
  const queue = one("[data-queue]");
  const shown = () => all("[data-request][data-pending]");
  const ids = shown().map((card) => card.dataset.request);
  const live = await post("/live", { shown: ids, more: Boolean(queue) });
  for (const card of shown()) {
    if (Object.hasOwn(live.settled, card.dataset.request)) settle(card, live.settled[card.dataset.request]);
  }
  for (const card of all("[data-request]", parse(live.cards))) {
    queue.append(card);
    prepare(card);
  }
  one("[data-count]").textContent = live.waiting || "";
  document.title = document.title.replace(/^(\(\d+\) )?/, live.waiting ? `(${live.waiting}) ` : "");
  const unshown = live.waiting - shown().length;
  if (queue) one("[data-more]").textContent = unshown > 0 ? `${unshown} more will appear as you answer these.` : "";
}

async function follow() {
  const state = one("[data-live]");
  for (;;) {
    try {
      await refresh();
      state.textContent = "";
    } catch (error) {
      state.textContent = error.status === 401 ? "Your session has ended. Reload to log in." : `${error.message} Trying again…`;
      if (error.status === 401) return;
    }
    tick(document);
    await sleep(POLL_MS);
  }
}

document.addEventListener("submit", async (event) => {
  const form = event.target;
  const action = form.dataset.action;
  if (!action) return;
  event.preventDefault();
  if (action === "answer") return event.submitter && answer(form, event.submitter.value);
  try {
    if (action === "provider") {
      const { url, flow } = await post("/login/provider");
      sessionStorage.setItem(FLOW, flow);
      location.assign(url);
    } else {
      await post("/logout").catch((error) => error.status === 401 || Promise.reject(error));
      localStorage.removeItem(SESSION);
      location.assign("/login");
    }
  } catch (error) {
    complain(error);
  }
});

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.closest("input, textarea, select")) return;
  const step = { j: 1, k: -1 }[event.key];
  const stops = all("[data-stop]");
  const next = stops[stops.indexOf(document.activeElement.closest("[data-stop]")) + step];
  const target = event.key === "/" ? one("input[type=search]") : next;
  if (!target) return;
  event.preventDefault();
  target.focus();
  target.scrollIntoView({ block: target.matches("article") ? "start" : "nearest" });
});

// Another tab logged in or out. Or a link was pasted over the login page, which loads nothing.
addEventListener("storage", ({ key, newValue }) => {
  if (key === SESSION && (!newValue || one("[data-login]"))) {
    location.pathname === "/login" && newValue ? location.replace("/") : location.reload();
  }
});
addEventListener("hashchange", () => location.pathname === "/login" && logIn());
addEventListener("pageshow", (event) => event.persisted && location.reload());

async function start() {
  if (["/login", "/login/callback"].includes(location.pathname)) return logIn();
  const path = location.pathname + location.search;
  const response = await show(path);
  if (response.status === 401) localStorage.setItem(WANTED, JSON.stringify({ path, at: Date.now() }));
  if (one("[data-live]")) follow();
}

start().catch(complain);
