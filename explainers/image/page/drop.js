// Gradio runs this with `element`, the drop zone of the page of `play`, and with its `props`.
function take(file) {
  if (!file) return;
  const tooLarge = file.size > props.most_bytes;
  element.querySelector("output").textContent = tooLarge ? props.too_large : "";
  if (tooLarge) return;
  const reader = new FileReader();
  reader.onload = () => (props.value = reader.result);
  reader.readAsDataURL(file);
}

element.addEventListener("change", ({ target }) => {
  take(target.files[0]);
  target.value = ""; // So that the same file can be chosen again.
});
// Anywhere on the page: a browser would otherwise leave it, and its unsaved results, for a file that missed the zone.
document.addEventListener("dragover", (event) => event.preventDefault());
document.addEventListener("drop", (event) => {
  event.preventDefault();
  take(event.dataTransfer.files[0]);
});
document.addEventListener("paste", (event) => take(event.clipboardData.files[0]));
