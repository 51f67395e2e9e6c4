const figure = (caption, src) =>
  element("figure", {}, element("img", { src, alt: caption }), element("figcaption", {}, caption));

// The path is one picture, with its steps side by side.
function slider(result) {
  const last = result.along.length - 1;
  const byRegions = result.weight === null;
  const about = byRegions ? "Adding region after region" : "From the input to the guide";
  const strip = element("img", { src: result.path, alt: about });
  strip.style.width = `${100 * (last + 1)}%`;
  const input = element("input", { type: "range", min: 0, max: last, value: byRegions ? last : Math.round(result.weight * last) });
  const output = element("output", { className: "aside" });
  input.oninput = () => {
    strip.style.left = `${-100 * input.value}%`;
    output.replaceChildren(`Step ${input.value} of ${last}: probability ${fixed(result.along[input.value])}.`);
  };
  input.oninput();
  const turn = result.turn !== null && element("div", { className: "aside turn" }, `The answer changes at step ${result.turn}.`);
  const label = element("label", {}, aside(about), input, output, turn);
  return element("div", { className: "path" }, element("div", { className: "window" }, strip), label);
}

// An invisible slider lies over the picture, so that it can be dragged with a mouse, a finger or the arrow keys.
function wipe(before, after) {
  const cover = element("img", { src: after, alt: "after" });
  const input = element("input", { type: "range", min: 0, max: 100, value: 0, ariaLabel: "Wipe between before and after" });
  const both = element("div", {}, element("img", { src: before, alt: "before, under the wipe" }), cover, input);
  input.oninput = () => both.style.setProperty("--edge", `${input.value}%`);
  return element("figure", { className: "wipe" }, both, element("figcaption", {}, "after: drag across it to compare"));
}

function pictures(example, result, brief) {
  const pair = element("div", { className: "pair" }, figure(result ? "before" : "input", example.image), result && wipe(example.image, result.after));
  const details = result ? [result.pictures.map(([caption, src]) => figure(caption, src)), result.path && slider(result)] : [];
  const sources = result?.sources ?? [];
  const names = sources.map((name, index) => [index > 0 && ", ", named(name)]);
  const from = sources.length > 0 && element("div", { className: "sources" }, aside(`With parts of the ${sources.length > 1 ? "images" : "image"} `, names));
  return element("div", { className: `pictures${example.photograph ? " photograph" : ""}${brief || !result ? " brief" : ""}` }, pair, details, from);
}

function drawn(example, results, predicted, brief) {
  const caption = (result) => [predicted, result && flip(example, result)];
  return example.image && (results.length ? results : [null]).map((result) => row(caption(result), pictures(example, result, brief)));
}

const searchable = (example) => example.results.flatMap((result) => result.sources);
