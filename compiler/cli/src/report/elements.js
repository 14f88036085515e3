// Makes elements and spells numbers. Whatever comes from a kernel is only ever put into a text node.
"use strict";

const data = JSON.parse(document.getElementById("data").textContent);

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value !== undefined && value !== null && value !== false) element.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) if (child || child === 0) element.append(child);
  return element;
}

const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const digits = (value) => Number(value.toPrecision(3)).toLocaleString("en", { maximumSignificantDigits: 3 });
const count = (value) => (value === null ? "" : value.toLocaleString("en"));
const plural = (number, word) => `${number} ${word}${number === 1 ? "" : "s"}`;

/** `2.15 GFLOP`. */
function scaled(value, unit) {
  const step = Math.min(Math.max(Math.floor(Math.log10(value * 1.0005) / 3), unit === "s" ? -3 : 0), unit === "s" ? 0 : 5);
  return value ? `${digits(value / 1000 ** step)} ${["n", "µ", "m", "", "k", "M", "G", "T", "P"][step + 3]}${unit}` : `0 ${unit}`;
}

/** A heading that starts with `>` is that of a column of numbers. A column with nothing in it is left out. */
function table(headings, rows) {
  const columns = [...headings.keys()].filter((at) => rows.some(({ cells }) => cells[at]));
  const cell = (tag, at, content) => html(tag, { class: headings[at].startsWith(">") && "number" }, content);
  return html("div", { class: "scroll" }, html("table", {},
    html("thead", {}, html("tr", {}, columns.map((at) => cell("th", at, headings[at].replace(">", ""))))),
    html("tbody", {}, rows.map(({ cells, kind }) => html("tr", { class: kind }, columns.map((at) => cell("td", at, cells[at])))))));
}

/** Prose in which names stand between backquotes. */
const prose = (text) => text.split("`").map((part, at) => (at % 2 ? html("code", {}, part) : part));

const section = (title, remark, ...content) =>
  html("section", {}, html("h2", {}, title), remark && html("p", { class: "remark" }, remark), content);

const shortName = ({ path }) => path.split("::").pop();
