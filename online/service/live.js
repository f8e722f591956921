// The live page: asks the service every two seconds, while it is visible.

const POLL_MILLISECONDS = 2000;
const MAX_LISTED = 1000;
let timer, request, shownKey, shownPicture;

function showConnection(text, lost) {
  fill("connection", text);
  byId("connection").className = lost ? "lost" : "";
}

function show(answer, key) {
  const { picture } = answer, any = Object.values(answer.statuses).some(Boolean);
  byId("fleet").hidden = !any;
  showSummary(answer.statuses);
  shownKey = picture?.key; // so that the view does not jump when another stream becomes the worst
  showList(answer, shownKey);
  const text = JSON.stringify(picture);
  if (!any) showNothing("No events have come yet. Send some: the routes are described at /docs.");
  else if (!picture) showNothing(`There is no stream "${key}".`);
  else if (text !== shownPicture) showStream(picture);
  shownPicture = text;
}

async function refresh() {
  clearTimeout(timer);
  request?.abort();
  if (document.hidden) return;
  const mine = (request = new AbortController()), key = chosenKey() ?? shownKey, began = performance.now();
  // Beside the page, for a proxy that adds a prefix; and without a password that its address may hold.
  const url = new URL("live", location.origin + location.pathname);
  url.search = new URLSearchParams({ search: view.search, limit: Math.min(view.limit, MAX_LISTED) });
  if (key !== undefined) url.searchParams.set("stream", key);
  let answer;
  try {
    const response = await fetch(url, { signal: AbortSignal.any([mine.signal, AbortSignal.timeout(30000)]) });
    if (response.ok) answer = await response.json();
    else if (response.status === 401) return showConnection("The token was refused. Reload to enter it.", true);
    else showConnection(`The service answered ${response.status}. Trying again.`, true);
  } catch {
    if (mine.signal.aborted) return;
    showConnection("The service does not answer, so this is out of date. Trying again.", true);
  }
  // A large fleet is asked less often, so that ranking it stays a small part of the service's work.
  timer = setTimeout(refresh, Math.max(POLL_MILLISECONDS, answer ? 10 * (performance.now() - began) : 0));
  if (!answer) return;
  show(answer, key);
  showConnection(`Updated at ${new Date().toLocaleTimeString()}`, false);
}

document.addEventListener("visibilitychange", refresh);
start(refresh);
