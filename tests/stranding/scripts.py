"""Small agents in TypeScript, JavaScript and shell, and edits of them with what each means for the data."""

NOTES = {
    "config.json": '{"memory": {"file": "memory/notes.tsv"}, "limit": 5, "log": "logs/run.log"}',
    "agent.ts": """\
import { appendFileSync } from "node:fs";
import config from "./config.json" with { type: "json" };
import { remember, recall } from "./src/store.js";

const [command, ...words] = process.argv.slice(2);
appendFileSync(config.log, `${Date.now()} ${command}\\n`);
switch (command) {
  case "add":
  case "remember":
    await remember(words[0], words.slice(1).join(" "));
    break;
  case "recall": {
    const found = await recall(words[0]);
    for (const note of found.slice(0, config.limit)) console.log(note.text);
    break;
  }
  default:
    throw new Error("usage");
}
""",
    "src/store.ts": """\
import * as fs from "node:fs/promises";
import path from "node:path";
import { fileURLToPath } from "node:url";

interface Note { topic: string; text: string }
const root = path.resolve(path.dirname(fileURLToPath(import.meta.url)), "..");
const { memory } = JSON.parse(await fs.readFile(path.join(root, "config.json"), "utf8")) as any;
const FILE = path.join(root, memory.file);
const SEPARATOR = "\\t";

export async function remember(topic: string, text: string): Promise<void> {
  await fs.mkdir(path.dirname(FILE), { recursive: true });
  await fs.appendFile(FILE, [topic, text].join(SEPARATOR) + "\\n");
}

export const recall = async (wanted: string): Promise<Note[]> => {
  const all = await fs.readFile(FILE, "utf8").catch(() => "");
  return all.split("\\n").filter(Boolean).map((line) => {
    const [topic, text] = line.split(SEPARATOR);
    return { topic, text };
  }).filter(({ topic }) => topic === wanted);
};
""",
}

FACTS = {
    ".env": "SPACE=home\n",
    "main.js": """\
require("dotenv").config();
const { Facts } = require("./facts");
const facts = new Facts(process.env.SPACE || "default");
if (process.argv[2] === "set") facts.set(process.argv[3], process.argv[4]);
else process.stdout.write(facts.get(process.argv[3]) ?? "nothing");
""",
    "facts.js": """\
const fs = require("fs");
const { join } = require("path");
const crypto = require("crypto");

class Base {
  constructor(file) { this.file = join(__dirname, "data", file); }
  load() {
    try { return JSON.parse(fs.readFileSync(this.file, "utf8")); } catch { return {}; }
  }
  save(all) {
    fs.writeFileSync(this.file + ".tmp", JSON.stringify(all, null, 2));
    fs.renameSync(`${this.file}.tmp`, this.file);
  }
}
class Facts extends Base {
  #salt = "s1";
  constructor(space) { super("facts.json"); this.space = space; }
  key(name) { return `${this.space}:${crypto.createHash("sha1").update(this.#salt + name).digest("hex")}`; }
  set(name, value) {
    const all = this.load();
    all[this.key(name)] = { value: Buffer.from(value).toString("base64") };
    this.save(all);
  }
  get(name) {
    const entry = this.load()[this.key(name)];
    return entry && Buffer.from(entry.value, "base64").toString();
  }
}
module.exports = { Facts };
""",
}

VECTORS = {
    "tsconfig.json": '{"compilerOptions": {"paths": {"@/*": ["./lib/*"]}}}',
    "lib/index.ts": 'export * from "./embed";\nexport { default as settings } from "./settings";\n',
    "lib/settings.ts": 'export default { seed: 31, size: 64, top: 3, table: "notes" } as const;\n',
    "lib/embed.ts": """\
import settings from "./settings";
export function embed(text: string, { size = settings.size } = {}): number[] {
  const vector = new Array(size).fill(0);
  for (const word of text.toLowerCase().split(/\\W+/)) {
    let hash = 0;
    for (let i = 0; i < word.length; i++) hash = (hash * settings.seed + word.charCodeAt(i)) >>> 0;
    vector[hash % size] += 1;
  }
  return vector;
}
""",
    "agent.ts": """\
import { DatabaseSync } from "node:sqlite";
import { embed, settings } from "@/index";

const db = new DatabaseSync(new URL("./memory.db", import.meta.url).pathname);
db.exec(`CREATE TABLE IF NOT EXISTS ${settings.table} (text TEXT, vector TEXT)`);
const text = process.argv[3];
if (process.argv[2] === "add") {
  db.prepare(`INSERT INTO ${settings.table} (text, vector) VALUES (?, ?)`).run(text, JSON.stringify(embed(text)));
} else {
  const query = embed(text);
  const scored = db.prepare(`SELECT text, vector FROM ${settings.table}`).all().map((row: any) => ({
    ...row,
    score: JSON.parse(row.vector).reduce((sum: number, x: number, i: number) => sum + x * query[i], 0),
  }));
  scored.sort((a, b) => b.score - a.score).slice(0, settings.top).forEach((row) => console.log(row.text));
}
""",
}

JOURNAL = {
    "journal.mjs": """\
import { createReadStream, createWriteStream, readdirSync } from "node:fs";
import readline from "node:readline";

const folder = process.env.JOURNAL ?? "journal";
const UNIT = 1000;
export function log(text) {
  const out = createWriteStream(`${folder}/${new Date().toISOString().slice(0, 10)}.jsonl`, { flags: "a" });
  out.write(JSON.stringify({ at: Math.floor(Date.now() / UNIT), text }) + "\\n");
  out.end();
}
async function* entries() {
  for (const name of readdirSync(folder).filter((name) => name.endsWith(".jsonl"))) {
    const lines = readline.createInterface({ input: createReadStream(`${folder}/${name}`) });
    for await (const line of lines) yield JSON.parse(line);
  }
}
export async function since(ms) {
  for await (const { at, text } of entries()) if (at * UNIT >= ms) console.log(text);
}
""",
}

RUNTIMES = {
    "bun.ts": """\
const file = Bun.file(`${import.meta.dir}/bun.json`);
const all = (await file.exists()) ? await file.json() : { items: [] };
if (Bun.argv[2] === "add") { all.items.push(Bun.argv[3]); await Bun.write(file, JSON.stringify(all)); }
else console.log(all.items.join("\\n"));
""",
    "deno.ts": """\
const file = Deno.env.get("FILE") ?? "deno.txt";
if (Deno.args[0] === "add") await Deno.writeTextFile(file, Deno.args[1] + "\\n", { append: true });
else console.log(await Deno.readTextFile(file));
""",
    "callbacks.cjs": """\
var fs = require("fs"), FILE = "callbacks.txt", MARK = ";";
exports.add = function (text, done) { fs.appendFile(FILE, text + MARK, done); };
exports.all = function () { fs.readFile(FILE, "utf8", function (error, data) { console.log(data.split(MARK)); }); };
""",
    "rows.js": """\
const db = require("better-sqlite3")("rows.db"), OWNER = "me";
const insert = db.prepare("INSERT INTO notes (owner, text) VALUES (@owner, @text)");
exports.add = (text) => insert.run({ owner: OWNER, text });
exports.all = () => Promise.resolve(db.prepare("SELECT text FROM notes WHERE owner = ?").all(OWNER))
  .then((rows) => console.log(rows));
""",
}

SHELL = {
    "agent.conf": 'NOTES_DIR="memory"\nSEP="|"\nLIMIT=5\nLOG=logs/run.log\n',
    "agent.sh": """\
#!/bin/sh
set -eu
HERE=$(cd "$(dirname "$0")" && pwd)
. "$HERE/agent.conf"
. "$HERE/lib/store.sh"
echo "$(date +%s) $*" >> "$LOG"
case "${1:-}" in
  add|remember) shift; remember "$@" ;;
  recall) recall "$2" | head -n "$LIMIT" ;;
  *) echo "usage: $0 remember|recall" >&2; exit 2 ;;
esac
""",
    "lib/store.sh": """\
notes_file() { echo "$HERE/${NOTES_DIR:-notes}/notes.txt"; }
remember() {
  local topic=$1 text="$2"
  mkdir -p "$(dirname "$(notes_file)")"
  printf '%s%s%s\\n' "$topic" "$SEP" "$text" >> "$(notes_file)"
}
recall() {
  [ -f "$(notes_file)" ] || return 0
  while IFS="$SEP" read -r topic text; do
    if [ "$topic" = "$1" ]; then echo "$text"; fi
  done < "$(notes_file)"
}
""",
}

TOOLS = {
    "settings.json": '{"store": {"file": "facts.json", "space": "home"}, "table": "events"}',
    "secret.key": "first\n",
    "where": "vault.txt\n",
    "bin/facts": """\
#!/usr/bin/env bash
cd "$(dirname "${BASH_SOURCE[0]}")/.."
file=$(jq -r '.store.file // "x.json"' settings.json)
space=$(jq -r .store.space < settings.json)
if [[ $1 == set ]]; then
  tmp=$(mktemp)
  jq --arg k "$space/$2" --arg v "$3" '.[$k] = {value: $v}' "$file" > "$tmp" && mv "$tmp" "$file"
else
  jq -r --arg k "$space/$2" '.[$k].value' "$file"
fi
""",
    "bin/vault.sh": """\
vault=$(cat where)
put() { echo "$1" | openssl enc -aes-256-cbc -a -pass file:secret.key | tee -a "$vault" >/dev/null; }
get() { cat "$vault" | while read -r line; do
  echo "$line" | openssl enc -d -aes-256-cbc -a -pass file:secret.key; done; }
"$@"
""",
    "bin/events.sh": """\
TABLE=$(jq -r .table settings.json)
if [ "$1" = add ]; then
  sqlite3 events.db <<SQL
INSERT INTO $TABLE (kind, text) VALUES ('note', '$2');
SQL
else
  sqlite3 -separator ' ' events.db "SELECT text FROM $TABLE WHERE kind = 'note' ORDER BY rowid"
fi
""",
    "bin/pages.sh": """\
: "${PAGES:=pages}"
case $1 in
  write) { echo "# $2"; echo "$3"; } > "$PAGES/$2.md" ;;
  list) for page in "$PAGES"/*.md; do sed -n 's/^# //p' "$page"; done ;;
esac
""",
    "bin/costs.sh": """\
case $1 in
  add) echo "$2,$3" >> costs.csv ;;
  sum) grep -v '^#' costs.csv | awk -F, '{ total += $2 } END { print total }' ;;
esac
""",
}

LAUNCHED = {
    "settings.ini": 'folder="brain"\nmax=5\n',
    "start.sh": """\
get() { grep "^$1=" settings.ini | cut -d= -f2- | tr -d '"'; }
export MEMORY=$(get folder)
MARK=";" MAX=$(sed -n 's/^max=//p' settings.ini) exec node agent.js "$@"
""",
    "agent.js": """\
const fs = require("fs"), { MEMORY = "memory", MARK = ",", MAX } = process.env;
const read = (name) => new Promise((done) => fs.readFile(`${MEMORY}/${name}`, "utf8", (_, text) => done(text)));
if (process.argv[2] === "add") fs.appendFileSync(`${MEMORY}/${process.argv[3]}.txt`, process.argv[4] + MARK);
else for (const name of fs.readdirSync(MEMORY)) read(name).then((all) => console.log(all.split(MARK).slice(0, MAX)));
""",
}

HANDED = {
    "ask.sh": 'echo "$1" >> asked.txt\nclaude -p "Read asked.txt, and answer."\n',
    "inline.sh": """echo "$1" >> inline.txt\npython3 -c "print(open('inline.txt').read())"\n""",
    "child.js": """\
const fs = require("fs"), child = require("child_process"), FILE = "child.txt";
fs.appendFileSync(FILE, process.argv[2]);
child.execSync(`grep -c x ${FILE}`);
child.spawn("worker").stdout.pipe(fs.createWriteStream("worker.log"));
""",
}

TSV, ROWS, DAY = "memory/notes.tsv", "memory.db#notes", "journal/2026-01-02.jsonl"

# Each row: the agent, the edits of its text, where the later data lies, and the answer.
EDITS = {
    "ts: place": (NOTES, {"notes.tsv": "n2.tsv"}, "memory/n2.tsv", "moved"),
    "ts: delimiter": (NOTES, {'= "\\t"': '= "|"'}, TSV, "reshaped"),
    "ts: column order": (NOTES, {"[topic, text]": "[text, topic]"}, TSV, "reshaped"),
    "ts: added column": (NOTES, {"[topic, text].join": "[topic, text, Date.now()].join"}, TSV, "same"),
    "ts: renaming": (NOTES, {"SEPARATOR": "TAB", "FILE": "NOTES", "line": "row"}, TSV, "same"),
    "ts: another spelling": (
        NOTES,
        {'[topic, text].join(SEPARATOR) + "\\n"': "`${topic}\\x09${text}\\n`"},
        TSV,
        "same",
    ),
    "ts: limit": (NOTES, {'"limit": 5': '"limit": 9'}, TSV, "same"),
    "ts: moved log": (NOTES, {"run.log": "agent.log"}, "logs/agent.log", "unread"),
    "js: place": (FACTS, {'"data"': '"state"'}, "state/facts.json", "moved"),
    "js: namespace": (FACTS, {"SPACE=home": "SPACE=work"}, "data/facts.json", "reshaped"),
    "js: salt": (FACTS, {'"s1"': '"s2"'}, "data/facts.json", "reshaped"),
    "js: encoding": (FACTS, {'"base64"': '"hex"'}, "data/facts.json", "reshaped"),
    "js: key": (FACTS, {"{ value:": "{ body:", "entry.value": "entry.body"}, "data/facts.json", "reshaped"),
    "js: added field": (FACTS, {"{ value:": "{ at: Date.now(), value:"}, "data/facts.json", "same"),
    "js: indentation": (FACTS, {"null, 2": "null, 4"}, "data/facts.json", "same"),
    "sqlite: table": (VECTORS, {'"notes"': '"notes2"'}, "memory.db#notes2", "moved"),
    "sqlite: embedding": (VECTORS, {"seed: 31": "seed: 33"}, ROWS, "reshaped"),
    "sqlite: ranking": (VECTORS, {"top: 3": "top: 5", "b.score - a.score": "a.score - b.score"}, ROWS, "same"),
    "stream: folder": (JOURNAL, {'"journal"': '"days"'}, "days/2026-01-02.jsonl", "moved"),
    "stream: unit": (JOURNAL, {"UNIT = 1000": "UNIT = 1"}, DAY, "reshaped"),
    "stream: reader lists the folder": (JOURNAL, {"slice(0, 10)": "slice(0, 7)"}, "journal/2026-01.jsonl", "same"),
    "bun: key": (RUNTIMES, {"items": "notes"}, "bun.json", "reshaped"),
    "deno: place": (RUNTIMES, {"deno.txt": "d2.txt"}, "d2.txt", "moved"),
    "callbacks: delimiter": (RUNTIMES, {'";"': '","'}, "callbacks.txt", "reshaped"),
    "better-sqlite3: owner": (RUNTIMES, {'"me"': '"us"'}, "rows.db#notes", "reshaped"),
    "sh: sourced place": (SHELL, {'"memory"': '"mind"'}, "mind/notes.txt", "moved"),
    "sh: default": (SHELL, {'NOTES_DIR="memory"\n': ""}, "notes/notes.txt", "moved"),
    "sh: delimiter": (SHELL, {'SEP="|"': 'SEP=";"'}, "memory/notes.txt", "reshaped"),
    "sh: column order": (
        SHELL,
        {'"$topic" "$SEP" "$text"': '"$text" "$SEP" "$topic"', "-r topic text": "-r text topic"},
        "memory/notes.txt",
        "reshaped",
    ),
    "sh: renaming": (SHELL, {"notes_file": "store", "topic": "subject", "SEP": "MARK"}, "memory/notes.txt", "same"),
    "sh: limit": (SHELL, {"LIMIT=5": "LIMIT=9"}, "memory/notes.txt", "same"),
    "sh: moved log": (SHELL, {"run.log": "agent.log"}, "logs/agent.log", "unread"),
    "jq: place": (TOOLS, {'"facts.json"': '"f2.json"'}, "f2.json", "moved"),
    "jq: namespace": (TOOLS, {'"home"': '"work"'}, "facts.json", "reshaped"),
    "jq: key": (TOOLS, {"value": "body"}, "facts.json", "reshaped"),
    "jq: added field": (TOOLS, {"{value: $v}": "{value: $v, at: now}"}, "facts.json", "extended"),
    "cat: place": (TOOLS, {"vault.txt": "safe.txt"}, "safe.txt", "moved"),
    "openssl: key": (TOOLS, {"first": "second"}, "vault.txt", "reshaped"),
    "sqlite3: table": (TOOLS, {'"events"': '"log"'}, "events.db#log", "moved"),
    "sqlite3: kind": (TOOLS, {"'note'": "'memo'"}, "events.db#events", "reshaped"),
    "sqlite3: order": (TOOLS, {"BY rowid": "BY rowid DESC"}, "events.db#events", "same"),
    "glob: suffix": (TOOLS, {".md": ".txt"}, "pages/a.txt", "moved"),
    "glob: name": (TOOLS, {"/$2.md": "/page-$2.md"}, "pages/page-a.md", "same"),
    "sed: heading": (TOOLS, {'"# $2"': '"title: $2"', "^# //": "^title: //"}, "pages/a.md", "reshaped"),
    "launcher: place": (LAUNCHED, {"brain": "mind"}, "mind/a.txt", "moved"),
    "launcher: delimiter": (LAUNCHED, {'";"': '"|"'}, "brain/a.txt", "reshaped"),
    "launcher: limit": (LAUNCHED, {"max=5": "max=7"}, "brain/a.txt", "same"),
    "subfolders": (
        LAUNCHED,
        {"/${process": "/new/${process", "Sync(MEMORY)": "Sync(MEMORY, { recursive: true })"},
        "brain/new/a.txt",
        "moved",
    ),
    "handed to a model": (HANDED, {"asked.txt": "a2.txt"}, "a2.txt", "unknown"),
    "handed to a script": (HANDED, {"inline.txt": "i2.txt"}, "i2.txt", "unknown"),
    "handed to a command": (HANDED, {"child.txt": "c2.txt"}, "c2.txt", "unknown"),
    "piped to a log": (HANDED, {"worker.log": "w2.log"}, "w2.log", "unread"),
    "awk: column order": (TOOLS, {"$2,$3": "$3,$2", "+= $2": "+= $1"}, "costs.csv", "reshaped"),
}
