// The live page: asks the service every two seconds, and says so when what it shows is out of date.

const POLL_SECONDS = 2;
const SLOWEST_POLL_SECONDS = 15; // for a very large fleet, or a tab that only has its title to show
const PATIENCE_SECONDS = 3;
const TIMEOUT_SECONDS = 30;
const MAX_LISTED = 1000;
// Beside the page, for a proxy that adds a prefix; and without a password that its address may hold.
const beside = (path) => new URL(path, location.origin + location.pathname);
let timer, request, shownPicture, updated;

// A click is lost if its button is rebuilt between the press and the release.
let released = Promise.resolve();
addEventListener("pointerdown", ({ button }) => {
  if (button) return;
  released = new Promise((resolve) => {
    for (const end of ["pointerup", "pointercancel", "blur"]) addEventListener(end, () => setTimeout(resolve, 100), { once: true });
  });
}, true);

function showConnection(trouble) {
  const time = updated?.toLocaleTimeString("en-GB", { timeZoneName: "short" });
  fill("connection", trouble ? `${trouble}${time ? ` This page is out of date: it is from ${time}.` : ""}` : `Updated at ${time}`);
  document.body.classList.toggle("stale", !!trouble);
  byId("connection").role = trouble ? "alert" : null;
}

function showFirstSteps(needsToken) {
  const token = needsToken ? ' -H "Authorization: Bearer $ONLINE_TOKEN"' : "";
  const command = `curl '${beside("v1/streams/demo/observe")}'${token} -H 'Content-Type: application/json' -d '{"y": 42}'`;
  const copy = button("copy", "", "Copy"), text = element("pre", "", command);
  copy.addEventListener("click", () => {
    getSelection().selectAllChildren(text); // all that can be done where the page is neither local nor on HTTPS
    navigator.clipboard?.writeText(command);
  });
  const routes = Object.assign(element("a", "", "the routes"), { href: beside("docs") });
  showNothing(element("p", "", "No events have come yet. Send one with this command, or read about ", routes, "."), text, copy);
}

function show(answer) {
  const { picture } = answer, any = Object.values(answer.standings).some(Boolean), text = JSON.stringify(picture);
  byId("fleet").hidden = !any;
  showSummary(answer.standings, answer.worst);
  showList(answer, picture?.key, MAX_LISTED);
  if (!picture && chosenKey() !== null) showNothing(`There is no such stream as "${chosenKey()}".`);
  else if (!any) showFirstSteps(answer.needsToken);
  else if (picture && text !== shownPicture) showStream(picture);
  shownPicture = text;
}

async function ask(signal) {
  const url = beside("live");
  url.search = new URLSearchParams({ search: searched(), limit: Math.min(listed, MAX_LISTED) });
  if (chosenKey() !== null) url.searchParams.set("stream", chosenKey());
  const late = setTimeout(showConnection, 1000 * PATIENCE_SECONDS, "The service is slow to answer.");
  try {
    const response = await fetch(url, { signal: AbortSignal.any([signal, AbortSignal.timeout(1000 * TIMEOUT_SECONDS)]) });
    if (response.ok) return await response.json();
    if (response.status !== 401) showConnection(`The service answered ${response.status}.`);
    else {
      request.abort(); // asking again would bring up the login again
      showConnection("The token was refused. Reload to enter it.");
    }
  } catch {
    if (!signal.aborted) showConnection("The service does not answer.");
  } finally {
    clearTimeout(late);
  }
}

async function refresh() {
  clearTimeout(timer);
  request?.abort();
  const { signal } = (request = new AbortController()), answer = await ask(signal);
  await released;
  if (signal.aborted) return;
  // By the work that the answer took, not by the wait for it, so that a pause does not slow what follows.
  const pause = document.hidden ? Infinity : Math.max(POLL_SECONDS, 10 * (answer?.seconds ?? 0));
  timer = setTimeout(refresh, 1000 * Math.min(pause, SLOWEST_POLL_SECONDS));
  if (!answer) return;
  updated = new Date();
  show(answer);
  showConnection();
  return answer.streams[0]?.key;
}

document.addEventListener("visibilitychange", refresh);
start(refresh);
