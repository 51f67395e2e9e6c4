const tableCell = (name, value, used) => element("span", { className: used ? "used" : "" }, aside(element("bdi", {}, name)), " ", value);
const cellList = (cells) => element("div", { className: "cells" }, cells);
const changedCell = ([name, old, fresh]) => tableCell(name, change(element("bdi", {}, old), element("bdi", {}, fresh)));

const searchable = (example) => [
  ...example.cells.map((cell) => cell[1]),
  ...example.results.flatMap((result) => result.changes.flatMap(([name, , fresh]) => [name, fresh])),
];

function changedCells(example, result, brief) {
  const values = (result.semifactual ?? []).map(([name, , fresh], place) => [place > 0 && ", ", named(name), " ", named(fresh)]);
  const still = !brief && values.length > 0 && aside("Still ", named(example.prediction), " with ", values, ".");
  return element("div", {}, cellList(result.changes.map(changedCell)), still);
}

function drawn(example, results, predicted, brief) {
  const used = new Set(results.flatMap((result) => result.changes.map(([name]) => name)));
  const cells = example.cells.map(([name, value]) => tableCell(name, element("bdi", {}, value), used.has(name)));
  return [row(predicted, brief ? null : cellList(cells)), results.map((result) => row(flip(example, result), changedCells(example, result, brief)))];
}
