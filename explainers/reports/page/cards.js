"use strict";
// An example's card. Users' text only ever becomes text nodes. The kind's examples.js defines
// drawn(example, results, predicted, brief), and may define searchable(example), the strings that a search looks in.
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

function caption(verb, name, probability, remarks) {
  const lines = remarks.map(([remark, warns]) => element("div", { className: warns ? "aside warning" : "aside" }, remark));
  const figure = element("span", { className: "aside unbroken" }, `probability ${probability}`);
  return element("div", { className: "caption" }, aside(verb), " ", element("b", {}, named(name)), "\u200e ", figure, lines);
}
const flip = (example, result) => caption("becomes", result.name, `${fixed(result.before)} → ${fixed(result.probability)}`, result.remarks);

// A group that holds some of the counterfactuals shows those alone.
function card(example, { brief = false, group = null, most = FIRST_RESULTS } = {}) {
  const predicted = example.prediction !== null && caption("predicted", example.prediction, fixed(example.sure), example.remarks);
  const parts = [aside("#", named(example.id), example.truncated === true && ", read only in part")];
  if (example.mistake) parts.push(" ", element("span", { className: "aside warning" }, "mistake: labelled ", named(example.label)));
  const inGroup = example.results.filter((result) => result.groups.includes(group));
  const results = inGroup.length > 0 ? inGroup : example.results;
  parts.push(drawn(example, results.slice(0, brief ? 1 : most), predicted, brief));
  if (!brief && results.length > most) {
    const onclick = () => {
      const whole = card(example, { group, most: Infinity });
      article.replaceWith(whole);
      whole.focus();
    };
    parts.push(element("button", { className: "rest", onclick }, `Show all ${results.length} counterfactuals`));
  }
  if (example.reason) parts.push(row(aside(example.status === "skipped" ? "skipped" : "no flip"), element("div", {}, aside(example.reason))));
  const article = element("article", { tabIndex: -1 }, parts);
  return article;
}
