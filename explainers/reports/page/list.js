// The list of examples. What it shows is kept in the address, so that Back, a reload and a bookmark all restore it.
const PAGE = 20;
const examples = JSON.parse(byId("example-data").textContent);
const form = byId("filters");
const number = (count) => count.toLocaleString("en");
let matching = [];
let group = null;

// Several counts may lead to one group. The one that was clicked is where "Back to the findings" returns.
let clicked = null;
const chosenLink = () => (clicked?.hash === `#group=${group}` ? clicked : document.querySelector(`a[href="#group=${group}"]`));
const isIn = (example) => group === null || [example, ...example.results].some((member) => member.groups.includes(group));

function mentions(wanted) {
  const hasId = (example) => `#${example.id}`.toLowerCase() === wanted;
  if (examples.some(hasId)) return hasId;
  const hasOtherAnswer = (example) => (example.answers ?? []).some((name) => [name, name.replaceAll("_", " ")].join("\n").toLowerCase().includes(wanted));
  const hasOwn = typeof matcher === "function" ? matcher(wanted) : containing(wanted);
  return (example) => hasOwn(example) || hasOtherAnswer(example);
}

function containing(wanted) {
  return (example) => {
    const classes = [example.label, example.prediction, example.target, ...example.results.map((result) => result.name)].join("\n");
    const searchText = typeof searchable === "function" ? searchable(example) : [];
    example.words ??= [example.id, classes, classes.replaceAll("_", " "), ...searchText].join("\n").toLowerCase();
    return example.words.includes(wanted);
  };
}

function showMore() {
  const list = byId("list");
  const cards = matching.slice(list.children.length, list.children.length + PAGE).map((example) => card(example, { group }));
  const word = chosenLink()?.dataset.word;
  if (word) for (const article of cards) markWord(article, word);
  list.append(...cards);
  byId("more").hidden = list.children.length >= matching.length;
  return cards[0];
}

function filter() {
  const link = chosenLink();
  const members = examples.filter(isIn);
  const wanted = form.search.value.trim().toLowerCase();
  const tests = ["prediction", "target", "status"].filter((key) => byId(key).value).map((key) => (example) => example[key] === byId(key).value);
  if (byId("mistakes").checked) tests.push((example) => example.mistake);
  if (wanted) tests.push(mentions(wanted));
  matching = members.filter((example) => tests.every((test) => test(example)));
  const total = Number(link ? link.dataset.count : byId("examples").dataset.total);
  const rest = members.length < total ? ` This file has room for ${number(members.length)} of the ${number(total)}; the findings cover all.` : "";
  byId("matches").textContent = `${number(matching.length)} of ${number(members.length)} match.${rest}`;
  byId("chosen").hidden = !link;
  byId("chosen").firstChild.textContent = link ? `${link.title}.` : "";
  byId("list").replaceChildren();
  showMore();
}

function address() {
  const state = new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
  if (group !== null) state.set("group", group);
  return `#${state}`;
}

function readAddress() {
  const state = new URLSearchParams(location.hash.slice(1));
  group = /^\d+$/.test(state.get("group")) && document.querySelector(`a[href="#group=${state.get("group")}"]`) ? Number(state.get("group")) : null;
  for (const field of form.elements) {
    if (field.type === "checkbox") field.checked = state.has(field.name);
    else field.value = state.get(field.name) ?? "";
    if (field.selectedIndex < 0) field.selectedIndex = 0;
  }
  filter();
}

const links = [...document.querySelectorAll("a[data-count]")];

function toExamples() {
  byId("examples").scrollIntoView();
  byId("examples").firstElementChild.focus({ preventScroll: true });
}

function choose(link) {
  history.replaceState({ left: links.indexOf(link) }, "");
  history.pushState(null, "", link.hash);
  clicked = link;
  readAddress();
  toExamples();
}

function unfold(button) {
  const rows = byId(button.getAttribute("aria-controls")).querySelector("tbody[hidden]");
  rows.hidden = false;
  Object.assign(rows, { tabIndex: -1 });
  (rows.querySelector("a") ?? rows).focus();
  button.remove();
}

function returnTo(link) {
  const table = link.closest("tbody[hidden]")?.parentElement;
  if (table) unfold(document.querySelector(`.unfold[aria-controls="${table.id}"]`));
  link.focus({ preventScroll: true });
  link.scrollIntoView({ block: "center" });
}

function start() {
  byId("skip").onclick = () => (toExamples(), false);
  for (const key of ["prediction", "target"]) {
    const names = [...new Set(examples.map((example) => example[key]))].filter((name) => name !== null).sort();
    byId(key).append(...names.map((name) => new Option(name, name)));
  }
  byId("mistakes").disabled = examples.every((example) => example.mistake === null);
  for (const link of links) link.onclick = (event) => (event.ctrlKey || event.metaKey ? true : (choose(link), false));
  for (const button of document.querySelectorAll(".unfold")) button.onclick = () => unfold(button);
  form.oninput = form.onchange = (event) => {
    if (event.type === "change" && event.target.id === "search") return; // Leaving the field must not redraw the list.
    history.replaceState(history.state, "", address());
    filter();
  };
  form.onsubmit = (event) => event.preventDefault();
  byId("more").onclick = () => showMore().focus();
  byId("everything").onclick = () => {
    history.replaceState(history.state, "", "#");
    readAddress();
    toExamples();
  };
  byId("back").onclick = () => {
    const link = chosenLink();
    history.pushState(null, "", "#");
    readAddress();
    returnTo(link);
  };
  onpopstate = () => {
    readAddress();
    if (history.state?.left !== undefined) returnTo(links[history.state.left]);
    else if (group !== null) toExamples();
  };
  onpageshow = (event) => event.persisted && readAddress();
  byId("fragile")?.append(...JSON.parse(byId("fragile-data").textContent).map((example) => card(example, { brief: true })));
  readAddress();
  if (location.hash.length > 1) toExamples();
}
