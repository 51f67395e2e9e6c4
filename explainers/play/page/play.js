// On Enter, Gradio takes the first choice that contains what was typed, so "Male" would give Female. An exact match wins here.
// The choices come from the page's configuration, because the open list lags behind quick typing and ignores a paste.
let usedArrows = false;
document.addEventListener("input", () => (usedArrows = false), true);
document.addEventListener("keydown", (event) => {
  usedArrows ||= event.key === "ArrowUp" || event.key === "ArrowDown";
  const field = event.target;
  if (event.key !== "Enter" || usedArrows || field.role !== "combobox") return;
  const menu = window.gradio_config.components.find(({ props }) => props.elem_id === field.closest(".block").id);
  const [labels, typed] = [menu.props.choices.map(([label]) => label), field.value.trim()];
  const nameOf = (label) => label.replace("\u200b", "");
  const exact = labels.find((label) => nameOf(label) === typed) ?? labels.find((label) => nameOf(label).toLowerCase() === typed.toLowerCase());
  if (!exact) return;
  event.stopPropagation();
  field.value = exact;
  field.dispatchEvent(new Event("input"));
  field.blur();
  // Gradio handles each key a frame late, so one typed just before Enter opens the list again.
  requestAnimationFrame(() => field === document.activeElement || field.dispatchEvent(new Event("blur")));
}, true);

// On a narrow screen the result stands below the form.
document.addEventListener("click", ({ target }) => {
  if (!target.closest("#search, #audit")) return;
  const result = document.getElementById("result");
  if (result.getBoundingClientRect().top <= target.getBoundingClientRect().top) return;
  result.style.minHeight = "80vh";
  result.scrollIntoView();
}, true);
