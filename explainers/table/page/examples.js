const value = (text) => element("bdi", {}, text);
const tableCell = (name, content, used) => element("span", { className: used ? "used" : "" }, aside(value(name)), " ", content);
const listed = (parts) => parts.map((part, place) => [place > 0 && (place === parts.length - 1 ? " and " : ", "), part]);

// A search starts at the start of a word, so that "male" finds no "female", and a number is matched whole.
function matcher(wanted) {
  const plain = (text) => text.toLowerCase().replace(/\s*[=:]\s+|[\s_]+/g, " ");
  const escaped = plain(wanted.replace(/(?<=[\p{L}\p{N}])[=:](?=\S)/u, " ")).replace(/[.*+?^${}()|[\]\\]/g, "\\$&");
  const ending = /\d$/.test(wanted) ? "(?![.,]?\\d)" : "";
  const patterns = [escaped, plain(wanted).replace(/[.*+?^${}()|[\]\\]/g, "\\$&")].join("|");
  const pattern = new RegExp(`(?<![\\p{L}\\p{N}])(?:${patterns})${ending}`, "u");
  const has = (text) => pattern.test(plain(text));
  return (example) =>
    [example.id, example.label ?? "", example.prediction ?? "", example.target ?? ""].some(has) ||
    example.cells.some(([name, cell]) => has(cell) || (has(`${name} ${cell}`) && !has(name))) ||
    example.results.some((result) => has(result.name) || result.changes.some(([name, , fresh]) => has(`${name} ${fresh}`)));
}

function changesInWords(example, result, brief) {
  const inWords = ([name, old, fresh]) => [element("b", {}, named(name)), " from ", element("del", {}, value(old)), " to ", element("ins", {}, value(fresh))];
  const [chosen, following] = [false, true].map((is) => result.changes.filter(([name]) => example.derived.includes(name) === is));
  const parts = [["Change ", listed(chosen.map(inWords)), "."]];
  if (following.length > 0) parts.push([" That takes ", listed(following.map(inWords)), "."]);
  const partial = (result.semifactual ?? []).map(([name, , fresh]) => [named(name), " to ", named(fresh)]);
  const notEnough = !brief && partial.length > 0 && aside("Changing only ", listed(partial), " is not enough: the answer stays ", named(example.prediction), ".");
  return element("div", { className: "changes" }, element("div", {}, parts), notEnough);
}

function drawn(example, results, predicted, brief) {
  const used = new Set(results.flatMap((result) => result.changes.map(([name]) => name)));
  const cells = example.cells.map(([name, cell]) => tableCell(name, value(cell), used.has(name)));
  return [
    row(predicted, brief ? null : element("div", { className: "cells" }, cells)),
    results.map((result, place) => row(flip(example, result, place > 0 ? "or else becomes" : "becomes"), changesInWords(example, result, brief))),
  ];
}
