const CONTEXT = 80;

// Returns the text with each span drawn by `draw`. Offsets count code points, which JavaScript's own do not.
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

// Shortens a long unedited stretch to the parts next to an edit.
function nearEdits(letters, afterEdit, beforeEdit) {
  if (letters.length < (afterEdit + beforeEdit + 1) * CONTEXT) return letters;
  const head = afterEdit ? letters.slice(0, CONTEXT).join("").replace(/\s+\S*$/, " ") : "";
  const tail = beforeEdit ? letters.slice(-CONTEXT).join("").replace(/^\S*\s+/, " ") : "";
  return [head, "…", tail];
}

const withImportance = (example) => passage(spliced(example.text, example.importance, (word, level) => element("span", { className: `weight-${level}` }, word)));
const edited = (example, result) => passage(spliced(example.text, result.edits, change, nearEdits));

const searchable = (example) => [example.text, example.pair ?? "", ...example.results.flatMap((result) => result.edits.map((edit) => edit[2]))];

// Returns a node and its subtree as a list item. Accepted paths come first, so that they start beside the root.
function branch(nodes, number) {
  const node = nodes[number];
  const places = nodes.flatMap((other, place) => (other.parent === number ? [place] : []));
  const children = places.sort((first, second) => nodes[second].on_path - nodes[first].on_path).map((place) => branch(nodes, place));
  const figures = ` probability ${node.verified ? "" : "about "}${fixed(node.probability)}, cost ${fixed(node.cost)}`;
  const box = element("div", { className: `node ${node.outcome}${node.on_path ? " on-path" : ""}${node.pruned.length > 0 ? " pruned" : ""}` },
    node.outcome === "accepted" && "✓ ", node.edit ? element("bdi", {}, change(node.edit.old, node.edit.new)) : "original",
    aside(figures), node.pruned.length > 0 && element("span", { className: "aside warning" }, ` pruned from result ${node.pruned.join(" and ")}`),
    node.outcome === "accepted" && element("b", { className: "aside" }, node.became ? ` → result ${node.became}` : " → not among the results"));
  return element("li", {}, box, children.length > 0 && element("ul", {}, children));
}

function searchTree(nodes) {
  const legend = "Each box adds one edit to the box it hangs from. Green boxes lead to an accepted text (✓); a pruned edit was then " +
    "undone, as the flip did not need it. Dashed boxes were never expanded. The probability is the target's. The cost weighs it " +
    "against the distance from the original, and the search expands the cheapest box next.";
  const details = element("details", {}, element("summary", { className: "aside" }, "Search tree"));
  const draw = () => details.append(aside(legend), element("div", { className: "tree" }, element("ul", {}, branch(nodes, 0))));
  details.addEventListener("toggle", draw, { once: true });
  return details;
}

// Marks each occurrence of the word whose count was chosen.
function markWord(article, word) {
  const whole = /^[\p{Script=Han}\p{Script=Hiragana}\p{Script=Katakana}\p{Script=Thai}]/u.test(word) ? "%" : "(?<![\\p{L}\\p{N}])%(?![\\p{L}\\p{N}])";
  const pattern = new RegExp(whole.split("%").join(`(${word.replace(/[.*+?^${}()|[\]\\]/g, "\\$&")})`), "iu");
  for (const holder of article.querySelectorAll(".text, .text > *")) {
    for (const node of [...holder.childNodes].filter((child) => child.nodeType === Node.TEXT_NODE)) {
      node.replaceWith(...node.data.split(pattern).map((part, place) => (place % 2 ? element("mark", {}, part) : part)));
    }
  }
}

function drawn(example, results, predicted, brief) {
  const pair = example.pair !== null && row(aside("paired with, never edited"), element("div", { className: "pair", dir: "auto" }, example.pair));
  const changed = results.map((result) => row(brief ? [predicted, flip(example, result)] : flip(example, result), edited(example, result)));
  return brief ? [pair, changed] : [row(predicted, withImportance(example)), pair, changed, example.trace.length > 0 && searchTree(example.trace)];
}
