// The report: everything is in the page.

const report = JSON.parse(byId("data").textContent);
const pictures = new Map(report.pictures.map((picture) => [picture.key, picture]));
const streamCount = Object.values(report.statuses).reduce((sum, value) => sum + value, 0);
let shownKey;

byId("fleet").hidden = streamCount < 2;
showSummary(report.statuses);
start(() => {
  const key = chosenKey() ?? report.streams[0]?.key, wanted = view.search.toLowerCase();
  const found = report.streams.filter((stream) => stream.key.toLowerCase().includes(wanted));
  const remark = streamCount > report.streams.length ? `, among the worst ${count(report.streams.length)} of ${count(streamCount)}` : "";
  showList({ streams: found.slice(0, view.limit), total: found.length }, key, remark);
  if (key === undefined) showNothing("There were no events.");
  else if (!pictures.has(key)) showNothing(`To stay small, this report has charts for only ${count(pictures.size)} streams, and not for this one. Run it alone to see them.`);
  else if (key !== shownKey) showStream(pictures.get(key), report.notes);
  shownKey = key;
});
