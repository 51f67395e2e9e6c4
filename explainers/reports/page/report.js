"use strict";
// Users' text only ever becomes text nodes.
const PAGE = 20;
const CONTEXT = 80;
const byId = (id) => document.getElementById(id);
const examples = JSON.parse(byId("example-data").textContent);

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  for (const child of children.flat(Infinity)) if (child !== null && child !== false) made.append(child);
  return made;
}
const named = (text) => element("bdi", {}, text);
const aside = (...parts) => element("span", { className: "aside" }, parts);
const fixed = (probability) => probability.toFixed(2);
const row = (caption, content) => element("div", { className: "row" }, element("div", {}, caption), content);
const passage = (parts) => element("div", { className: "text", dir: "auto" }, parts);
const change = (old, fresh) => [old !== "" && element("del", {}, old), fresh !== "" && element("ins", {}, fresh)];
const flip = (one, result) => [named(one.target), `\u200e ${fixed(one.before)} → `, element("b", {}, fixed(result.probability))];

// Offsets count code points, which JavaScript's own do not.
function spliced(text, spans, draw, shorten = (stretch) => stretch) {
  const letters = Array.from(text);
  const parts = [];
  let position = 0;
  for (const [start, end, value] of spans) {
    parts.push(shorten(letters.slice(position, start), position > 0, true).join(""), draw(letters.slice(start, end).join(""), value));
    position = end;
  }
  return [parts, shorten(letters.slice(position), position > 0, false).join("")];
}

function nearEdits(letters, afterEdit, beforeEdit) {
  if (letters.length < (afterEdit + beforeEdit + 1) * CONTEXT) return letters;
  const head = afterEdit ? letters.slice(0, CONTEXT).join("").replace(/\s+\S*$/, " ") : "";
  const tail = beforeEdit ? letters.slice(-CONTEXT).join("").replace(/^\S*\s+/, " ") : "";
  return [head, "…", tail];
}

const weighed = (one) => passage(spliced(one.text, one.importance, (word, level) => element("span", { className: `weight-${level}` }, word)));
const edited = (one, result) => passage(spliced(one.text, result.edits, change, nearEdits));

function branch(nodes, number) {
  const node = nodes[number];
  const children = nodes.flatMap((other, place) => (other.parent === number ? [branch(nodes, place)] : []));
  const figures = ` p ${node.verified ? "=" : "≈"} ${fixed(node.probability)}, cost ${fixed(node.cost)}`;
  const box = element("div", { className: `node ${node.outcome}` }, node.outcome === "accepted" && "✓ ",
    node.edit ? element("bdi", {}, change(node.edit.old, node.edit.new)) : "original", aside(figures));
  return element("li", {}, box, children.length > 0 && element("ul", {}, children));
}

function searchTree(nodes) {
  const legend = "Each box adds one edit. Solid boxes were expanded, dashed ones still waited, and ✓ was accepted. ≈ is an estimate.";
  const details = element("details", {}, element("summary", { className: "aside" }, "Search tree"));
  const draw = () => details.append(aside(legend), element("div", { className: "tree" }, element("ul", {}, branch(nodes, 0))));
  details.addEventListener("toggle", draw, { once: true });
  return details;
}

const figure = (caption, src) => element("figure", {}, element("img", { src, alt: caption }), element("figcaption", {}, caption));

// The path is one picture, with its steps side by side.
function slider(one, result) {
  const last = result.along.length - 1;
  const strip = element("img", { src: result.path, alt: "The path to the guide" });
  strip.style.width = `${100 * (last + 1)}%`;
  const input = element("input", { type: "range", min: 0, max: last, value: Math.round(result.weight * last) });
  const output = element("output", { className: "aside" });
  input.oninput = () => {
    strip.style.left = `${-100 * input.value}%`;
    output.replaceChildren(`λ = ${fixed(input.value / last)}, p = ${fixed(result.along[input.value])}`);
  };
  input.oninput();
  const label = element("label", {}, aside("From the query to the guide"), input, output);
  return element("div", { className: "path" }, element("div", { className: "window" }, strip), label);
}

function pictures(one, result) {
  const shown = [["query", one.image], ...(result ? result.pictures : [])].map((pair) => figure(...pair));
  return element("div", { className: "pictures" }, shown, Boolean(result && result.path) && slider(one, result));
}

function card(one, brief) {
  const predicted = one.prediction !== null && [named(one.prediction), `\u200e ${fixed(one.sure)}`];
  const parts = [aside("#", named(one.id), one.truncated === true && ", read only in part")];
  if (one.mistake) parts.push(" ", element("span", { className: "mistake aside" }, "mistake: labelled ", named(one.label)));
  const results = one.results.slice(0, brief ? 1 : undefined);
  if ("text" in one) {
    if (!brief) parts.push(row(predicted, weighed(one)));
    parts.push(results.map((result) => row(flip(one, result), edited(one, result))));
  } else if (one.image) {
    const caption = (result) => [element("div", {}, "predicted ", predicted), result ? ["target ", flip(one, result)] : null];
    parts.push((results.length ? results : [null]).map((result) => row(caption(result), pictures(one, result))));
  }
  if (one.reason) parts.push(row(aside(one.status.replace("_", " ")), element("div", {}, aside(one.reason))));
  if (one.trace && !brief) parts.push(searchTree(one.trace));
  return element("article", {}, parts);
}

function mentions(one, wanted) {
  one.words ??= [one.id, one.text, ...one.results.flatMap((result) => (result.edits ?? []).map((edit) => edit[2]))].join("\n").toLowerCase();
  return one.words.includes(wanted);
}

let matching = [];
function showMore() {
  const list = byId("list");
  list.append(...matching.slice(list.children.length, list.children.length + PAGE).map((one) => card(one, false)));
  byId("more").hidden = list.children.length >= matching.length;
}

function filter() {
  const wanted = byId("search").value.trim().toLowerCase();
  const chosen = ["prediction", "target", "status"].map((key) => [key, byId(key).value]).filter(([, value]) => value);
  const mistakes = byId("mistakes").checked;
  matching = examples.filter((one) =>
    chosen.every(([key, value]) => one[key] === value) && (!mistakes || one.mistake) && (!wanted || mentions(one, wanted)));
  byId("matches").textContent = `${matching.length.toLocaleString("en")} of ${examples.length.toLocaleString("en")} match.`;
  byId("list").replaceChildren();
  showMore();
}

for (const key of ["prediction", "target"]) {
  const names = [...new Set(examples.map((one) => one[key]))].filter((name) => name !== null).sort();
  byId(key).append(...names.map((name) => new Option(name, name)));
}
for (const button of document.querySelectorAll(".word")) {
  button.onclick = () => {
    byId("filters").reset();
    byId("search").value = button.textContent;
    filter();
    byId("examples").scrollIntoView();
  };
}
byId("filters").oninput = byId("filters").onchange = (event) => (event.type === "change" && event.target.id === "search") || filter();
byId("filters").onsubmit = (event) => event.preventDefault();
byId("more").onclick = showMore;
byId("fragile")?.append(...JSON.parse(byId("fragile-data").textContent).map((one) => card(one, true)));
filter();
