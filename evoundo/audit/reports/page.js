const [search, group, count] = ["search", "group", "count"].map((id) => document.getElementById(id));
const sections = [...document.querySelectorAll("section")];
const changes = [...document.querySelectorAll("details")];
const texts = new Map(changes.map((change) => [change, change.textContent.toLowerCase()]));

function filter() {
  const words = search.value.toLowerCase().split(/\s+/);
  for (const section of sections) {
    const wanted = !group.value || group.value === section.id;
    let shown = 0;
    for (const change of section.querySelectorAll("details")) {
      change.hidden = !wanted || !words.every((word) => texts.get(change).includes(word));
      shown += !change.hidden;
    }
    section.hidden = !shown;
    section.querySelector("h2 span").textContent = shown;
  }
  count.textContent = `${changes.filter((change) => !change.hidden).length} of ${changes.length}`;
}

// A diff is coloured when it is first opened, so that a page of thousands loads quickly.
function colour({ target }) {
  const diff = target.querySelector(".diff:not(.coloured)");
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
group.addEventListener("change", filter);
document.addEventListener("toggle", colour, true);
for (const bar of document.querySelectorAll("button.bar")) {
  bar.addEventListener("click", () => {
    search.value = bar.dataset.search ?? "";
    group.value = bar.dataset.group ?? "";
    filter();
  });
}
filter();
