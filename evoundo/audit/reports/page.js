const [search, count] = ["search", "count"].map((id) => document.getElementById(id));
const changes = [...document.querySelectorAll(".change")];
const texts = new Map(changes.map((change) => [change, change.textContent.toLowerCase()]));
const OPENED = 200; // a search with more matches leaves the groups folded, so that typing stays quick

function filter() {
  const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
  for (const change of changes) change.hidden = !words.every((word) => texts.get(change).includes(word));
  const found = changes.filter((change) => !change.hidden).length;
  for (const part of document.querySelectorAll("section, section .fold")) {
    const shown = part.querySelectorAll(".change:not([hidden])").length;
    part.hidden = !shown;
    part.querySelector("h2 span, .count").textContent = shown.toLocaleString("en");
    if (part.matches(".fold")) part.open = words.length > 0 && found <= OPENED;
  }
  count.textContent = words.length ? `${found} of ${changes.length}` : "";
}

// A diff is coloured when it is first opened, so that a page of thousands loads quickly.
function colour({ target }) {
  const diff = target.querySelector(":scope > .diff:not(.coloured)");
  if (!diff) return;
  const lines = diff.textContent.replace(/\n$/, "").split("\n");
  diff.textContent = "";
  diff.classList.add("coloured");
  for (const line of lines) {
    const row = diff.appendChild(document.createElement("span"));
    row.className = /^(\+\+\+ |--- |diff )/.test(line) ? "file" : { "+": "added", "-": "removed", "@": "hunk" }[line[0]] ?? "";
    row.textContent = `${line}\n`;
  }
}

search.addEventListener("input", filter);
document.addEventListener("toggle", colour, true);
