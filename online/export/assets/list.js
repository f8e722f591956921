// The list of streams, and the address, which holds the chosen stream and the search so that a link shows the same.

const PAGE_SIZE = 50;
const PAGE_TITLE = document.title;
let listed = PAGE_SIZE;

const address = () => new URLSearchParams(location.hash.slice(1));
const chosenKey = () => address().get("stream");
const searched = () => address().get("search") ?? "";

function addressWith(name, value) {
  const next = address();
  if (value) next.set(name, value);
  else next.delete(name);
  return `#${next}`;
}

const choose = (key) => (location.hash = addressWith("stream", key));
// Without a chosen stream the page follows the worst, which must stop once the reader is looking closely.
const keepStream = (key) => history.replaceState(null, "", addressWith("stream", key));

const SUMMARY = {
  paging: ["is paging", "are paging"], alerting: ["is alerting", "are alerting"], no_data: ["has no data", "have no data"],
  ended: ["had an incident"], stopped: ["stopped early"], advice: ["could be better"], spiked: ["had a spike"],
  partial: ["was not seen in full", "were not seen in full"], warming_up: ["is warming up", "are warming up"],
};

// `worst` are the first few rows of the whole list, whatever the search.
function showSummary(standings, worst) {
  const total = Object.values(standings).reduce((sum, value) => sum + value, 0), urgent = standings.paging + standings.alerting;
  const parts = Object.entries(SUMMARY).filter(([name]) => standings[name])
    .map(([name, [one, many = one]]) => `${count(standings[name])} ${standings[name] > 1 ? many : one}`);
  const links = worst.slice(0, urgent).flatMap(({ key }) => [" ", button(key, "link", key)]);
  byId("summary").hidden = total < 2;
  byId("summary").className = standings.paging ? "paging" : urgent ? "alerting" : "";
  fill("summary", `Of ${counted(total, "stream")}, ${[...(urgent ? [] : ["none is alerting"]), ...parts].join(", ")}.`, ...links);
  document.title = (urgent ? `(${count(urgent)}) ` : "") + PAGE_TITLE;
}

// `most` is how many of the `total` can be listed.
function showList({ streams, total }, chosen, most = Infinity, remark = "") {
  fill("streams", ...streams.map(({ key, labels, standing, remark: fact }) => {
    const entry = button(key, "", element("span", "key", key), element("small", "labels", labelsInWords(labels)), badge(standing), " ", element("small", "", fact));
    return element("li", "", Object.assign(entry, { title: key, ariaCurrent: key === chosen }));
  }));
  fill("matches", `${searched().trim() ? `${count(total)} found` : counted(total, "stream")}, worst first${remark}`);
  byId("more").hidden = streams.length >= Math.min(total, most);
  fill("cap", total > most && streams.length >= most ? `Only the worst ${count(most)} are listed. Search to find the others.` : "");
}

// `refresh` shows what the address asks for, and gives the key of the first stream that it lists.
function start(refresh) {
  const search = byId("search");
  const follow = () => {
    if (search.value !== searched()) search.value = searched();
    refresh();
  };
  search.addEventListener("input", () => {
    history.replaceState(null, "", addressWith("search", search.value));
    listed = PAGE_SIZE;
    refresh();
  });
  search.addEventListener("keydown", async ({ key }) => {
    const first = key === "Enter" && (await refresh());
    if (first) choose(first);
  });
  byId("more").addEventListener("click", () => {
    listed = Math.max(listed + PAGE_SIZE, 2 * listed);
    refresh();
  });
  for (const id of ["streams", "summary"]) {
    byId(id).addEventListener("click", ({ target }) => target.closest("button") && choose(target.closest("button").name));
  }
  byId("skip").addEventListener("click", () => byId("verdict").focus());
  addEventListener("hashchange", follow);
  follow();
}
