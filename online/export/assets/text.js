// Building the page. Users' text enters it only as text nodes.
"use strict";

const byId = (id) => document.getElementById(id);
const count = (value) => value.toLocaleString("en");
const counted = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children);
  return node;
}

// Its `name` lets it keep the focus when its part of the page is rebuilt.
const button = (name, className, ...children) => Object.assign(element("button", className, ...children), { name });

// Rebuilding a part that has not changed would lose the reader's selection.
function fill(id, ...children) {
  const node = byId(id), next = node.cloneNode();
  next.append(...children);
  if (next.isEqualNode(node)) return;
  const scrolled = [...node.querySelectorAll(".rows")].map((rows) => rows.scrollTop);
  const focused = node.contains(document.activeElement) && document.activeElement.name;
  node.replaceChildren(...next.childNodes);
  node.querySelectorAll(".rows").forEach((rows, i) => rows.scrollTo(0, scrolled[i] ?? 0));
  [...node.querySelectorAll("button")].find(({ name }) => name === focused)?.focus({ preventScroll: true });
}

function table(titles, rows) {
  const row = (tag, cells) => element("tr", "", ...cells.map((cell) => element(tag, "", cell)));
  return element("div", "rows", element("table", "", row("th", titles), ...rows.map((cells) => row("td", cells))));
}

const STANDINGS = {
  paging: "paging", alerting: "alerting", no_data: "no data", stopped: "stopped early", ended: "had an incident",
  advice: "could be better", spiked: "had a spike", partial: "not all was seen", ok: "ok", warming_up: "warming up",
};
const badge = (standing, words = STANDINGS[standing]) => element("span", `badge ${standing}`, words);
const labelsInWords = (labels) => Object.entries(labels).map((pair) => pair.join("=")).join(" ");
