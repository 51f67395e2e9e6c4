// On Enter, Gradio takes the first choice that contains what was typed, so "Male" would give Female. An exact match wins here.
let usedArrows = false;
document.addEventListener("input", () => (usedArrows = false), true);
document.addEventListener("keydown", (event) => {
  usedArrows ||= event.key === "ArrowUp" || event.key === "ArrowDown";
  const menu = event.target.closest?.(".block");
  if (event.key !== "Enter" || usedArrows || !menu) return;
  const [options, typed] = [[...menu.querySelectorAll("[role=option]")], event.target.value?.trim()];
  const nameOf = (option) => option.ariaLabel.replace("\u200b", "");
  const exact = options.find((option) => nameOf(option) === typed) ?? options.find((option) => nameOf(option).toLowerCase() === typed.toLowerCase());
  if (!exact) return;
  event.preventDefault();
  event.stopPropagation();
  exact.dispatchEvent(new MouseEvent("mousedown", { bubbles: true, cancelable: true }));
}, true);

// On a narrow screen the result stands below the form.
document.addEventListener("click", ({ target }) => {
  if (!target.closest("#search, #audit")) return;
  const result = document.getElementById("result");
  if (result.getBoundingClientRect().top <= target.getBoundingClientRect().top) return;
  result.style.minHeight = "80vh";
  result.scrollIntoView();
}, true);
