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
  target.value = ""; // This lets the same file be chosen again.
});
// Drops are caught on the whole page. Otherwise the browser opens a file that misses the zone, and results are lost.
document.addEventListener("dragover", (event) => event.preventDefault());
document.addEventListener("drop", (event) => {
  event.preventDefault();
  take(event.dataTransfer.files[0]);
});
document.addEventListener("paste", (event) => take(event.clipboardData.files[0]));
