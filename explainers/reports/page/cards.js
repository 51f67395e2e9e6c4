"use strict";
// An example's card. Users' text only ever becomes text nodes. The kind's examples.js defines
// drawn(example, results, predicted, brief), and may define searchable(example), the strings that a search looks in, or
// matcher(wanted), which gives its own test of an example.
const FIRST_RESULTS = 4;
const byId = (id) => document.getElementById(id);

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  for (const child of children.flat(Infinity)) if (child !== null && child !== undefined && child !== false) made.append(child);
  return made;
}
const named = (text) => element("bdi", {}, text.split(/(?<=_)/).map((part, place) => [place > 0 && element("wbr", {}), part]));
const aside = (...parts) => element("span", { className: "aside" }, parts);
const fixed = (probability) => probability.toFixed(2);
const row = (caption, content) => element("div", { className: "row" }, element("div", {}, caption), content);
const passage = (parts) => element("div", { className: "text", dir: "auto" }, parts);
const change = (old, fresh) => [old !== "" && element("del", {}, old), fresh !== "" && element("ins", {}, fresh)];

function caption(verb, name, amount, remarks) {
  const lines = remarks.map(([remark, warns]) => element("div", { className: warns ? "aside warning" : "aside" }, remark));
  const figure = element("span", { className: "aside unbroken" }, amount);
  return element("div", { className: "caption" }, aside(verb), " ", element("b", {}, named(name)), "\u200e ", figure, lines);
}

// A regressor has a figure, its predicted value, in place of a probability.
function flip(example, result, verb = "becomes") {
  const amount = result.figure ? `value ${example.figure} → ${result.figure}` : `probability ${fixed(result.before)} → ${fixed(result.probability)}`;
  return caption(verb, result.name, amount, result.remarks);
}

// A group that holds some of the counterfactuals shows those alone.
function card(example, { brief = false, group = null, most = FIRST_RESULTS } = {}) {
  const amount = () => (example.figure ? `value ${example.figure}` : `probability ${fixed(example.sure)}`);
  const predicted = example.prediction !== null && caption("predicted", example.prediction, amount(), example.remarks);
  const parts = [aside("#", named(example.id), example.truncated === true && ", read only in part")];
  if (example.mistake) parts.push(" ", element("span", { className: "aside warning" }, "mistake: labelled ", named(example.label)));
  const inGroup = example.results.filter((result) => result.groups.includes(group));
  const results = inGroup.length > 0 ? inGroup : example.results;
  parts.push(drawn(example, results.slice(0, brief ? 1 : most), predicted, brief));
  if (!brief && example.results.length > Math.min(results.length, most)) {
    const all = results.length > most ? results : example.results;
    const onclick = () => {
      const whole = card(example, { group: all === results ? group : null, most: Infinity });
      article.replaceWith(whole);
      whole.focus();
    };
    parts.push(element("button", { className: "rest", onclick }, `Show all ${all.length} counterfactuals`));
  }
  if (example.reason) parts.push(row(aside(example.status === "skipped" ? "skipped" : "no flip"), element("div", {}, aside(example.reason))));
  const article = element("article", { tabIndex: -1 }, parts);
  return article;
}
