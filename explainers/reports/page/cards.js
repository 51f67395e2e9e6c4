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

// The changes that were tried and kept the class. Those in the chosen group are shown at once.
function held(tried, open) {
  const summary = element("summary", { className: "aside" }, `${tried.length} ${tried.length === 1 ? "variant" : "variants"} kept the class`);
  const items = tried.map(([remark]) => element("li", {}, remark));
  return tried.length > 0 && element("details", { className: "held", open }, summary, element("ul", {}, items));
}

// The nearest training rows of the predicted class, and of the label's or the target's.
function precedents(sides, open) {
  const item = (near) =>
    element("li", {}, near.image && element("img", { className: "precedent", src: near.image, alt: "" }), " ", aside("#", named(near.id), `, distance ${fixed(near.distance)}`),
      near.suspect && element("span", { className: "aside warning" }, ", worth a review"), " ", element("bdi", {}, near.text ?? ""));
  const side = ([name, rows]) => row(aside("nearest labelled ", element("b", {}, named(name))), rows.length > 0 ? element("ul", {}, rows.map(item)) : aside("There is none."));
  return element("details", { className: "precedents", open: open === true }, element("summary", { className: "aside" }, "Precedents in the training data"), sides.map(side));
}

// A group that holds some of the counterfactuals, or of the changes that held, shows those alone.
function card(example, { brief = false, group = null, most = FIRST_RESULTS } = {}) {
  const amount = () => (example.figure ? `value ${example.figure}` : `probability ${fixed(example.sure)}`);
  const predicted = example.prediction !== null && caption("predicted", example.prediction, amount(), example.remarks);
  const parts = [aside("#", named(example.id), example.truncated === true && ", read only in part")];
  const badge = example.badge ?? (example.mistake && "mistake");
  if (badge) parts.push(" ", element("span", { className: example.mistake ? "aside warning" : "aside" }, `${badge}: labelled `, named(example.label)));
  const inGroup = example.results.filter((result) => result.groups.includes(group));
  const heldInGroup = example.held.filter(([, groups]) => groups.includes(group));
  const isNarrowed = inGroup.length + heldInGroup.length > 0;
  const results = isNarrowed ? inGroup : example.results;
  parts.push(drawn(example, results.slice(0, brief ? 1 : most), predicted, brief));
  if (!brief) parts.push(held(isNarrowed ? heldInGroup : example.held, isNarrowed));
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
  if (example.precedents) parts.push(precedents(example.precedents, example.mistake));
  const article = element("article", { tabIndex: -1 }, parts);
  return article;
}
