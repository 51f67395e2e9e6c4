const figure = (caption, src) =>
  element("figure", {}, element("img", { src, alt: caption }), element("figcaption", {}, caption));

// The path is one picture, with its steps side by side.
function slider(result) {
  const last = result.along.length - 1;
  const byRegions = result.weight === null;
  const about = byRegions ? "Region after region" : "From the query to the guide";
  const strip = element("img", { src: result.path, alt: about });
  strip.style.width = `${100 * (last + 1)}%`;
  const input = element("input", { type: "range", min: 0, max: last, value: byRegions ? last : Math.round(result.weight * last) });
  const output = element("output", { className: "aside" });
  input.oninput = () => {
    strip.style.left = `${-100 * input.value}%`;
    const step = byRegions ? `${input.value} of ${last}` : `λ = ${fixed(input.value / last)}`;
    output.replaceChildren(`${step}, p = ${fixed(result.along[input.value])}`);
  };
  input.oninput();
  const label = element("label", {}, aside(about), input, output);
  return element("div", { className: "path" }, element("div", { className: "window" }, strip), label);
}

function wipe(before, after) {
  const cover = element("img", { src: after, alt: "counterfactual" });
  const input = element("input", { type: "range", min: 0, max: 100, value: 0, ariaLabel: "Wipe between before and after" });
  input.oninput = () => (cover.style.clipPath = `inset(0 0 0 ${input.value}%)`);
  const both = element("div", {}, element("img", { src: before, alt: "query, under the wipe" }), cover);
  return element("figure", { className: "wipe" }, both, input, element("figcaption", {}, "counterfactual: drag to wipe"));
}

function pictures(example, result) {
  const shown = [figure("query", example.image)];
  if (result && result.after) shown.push(wipe(example.image, result.after));
  for (const [caption, src] of result ? result.pictures : []) shown.push(figure(caption, src));
  if (result && result.path) shown.push(slider(result));
  const lenders = (result ? result.lenders : []).flatMap((name, index) => [index ? ", " : "Lent by ", named(name)]);
  if (lenders.length) shown.push(element("div", { className: "lenders" }, aside(...lenders)));
  return element("div", { className: example.photograph ? "pictures photograph" : "pictures" }, shown);
}

function drawn(example, results, predicted) {
  const caption = (result) => [predicted, result && flip(example, result)];
  return example.image && (results.length ? results : [null]).map((result) => row(caption(result), pictures(example, result)));
}

const searchable = (example) => example.results.flatMap((result) => result.lenders);
