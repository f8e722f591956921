// The report: everything is in the page.

const report = JSON.parse(byId("data").textContent);
const pictures = new Map(report.streams.map((stream) => [stream.key, stream]));
const streamCount = Object.values(report.standings).reduce((sum, value) => sum + value, 0);
const among = streamCount > pictures.size ? `among the worst ${count(pictures.size)} of ${count(streamCount)}` : "";
let shownKey;

byId("fleet").hidden = streamCount < 2;
showSummary(report.standings, report.streams.slice(0, 3));
start(() => {
  const wanted = searched().trim().toLowerCase();
  const found = report.streams.filter(({ key, labels }) => `${key} ${labelsInWords(labels)}`.toLowerCase().includes(wanted));
  const key = chosenKey() ?? (found[0] ?? report.streams[0])?.key;
  showList({ streams: found.slice(0, listed), total: found.length }, key, Infinity, among && `, ${among}`);
  if (key === undefined) showNothing("There were no events.");
  else if (!pictures.has(key)) showNothing(`There is no such stream as "${key}"${among && ` ${among}, which are all that this report holds`}.`);
  else if (key !== shownKey) showStream(pictures.get(key), report.notes);
  shownKey = key;
  return found[0]?.key;
});
