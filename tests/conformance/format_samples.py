# ruff: noqa: E501  (one sample a line keeps the table readable)
"""The samples of each row in the table of formats."""

import json
from dataclasses import dataclass

import yaml


@dataclass(frozen=True)
class Sample:
    writers: dict  # for each path: how such a file writes a model, which maps names to small numbers
    awkward: dict  # for each path: a valid file with all the odd syntax that the format has
    invalid: str | None = None  # needed unless its reader refuses nothing
    use: tuple[dict, dict] | None = None  # files that define a thing, and others that use it. Needed with a finder.


def lines(template, joint=""):
    return lambda model: joint.join(template.format(key=key, value=value) for key, value in model.items())


def nested(model):
    return {"top": {key: {"id": key, "value": value} for key, value in model.items()}}


def numbered(model):
    return "".join(f"{n}. {key} is {key}{value}\n" for n, (key, value) in enumerate(model.items(), 1))


SAMPLES = {
    "json": Sample(
        {
            "indented.json": lambda model: json.dumps(nested(model), indent=2),
            "records.json": lambda model: json.dumps(list(nested(model)["top"].values())),
            "commented.json": lambda model: "{\n" + lines("  // {key}\n  {key}: '{key}{value}',\n")(model) + "}\n",
        },
        {
            "a.json": '{\n  "a": [1, 1e+5, "x\\n"],\n  "b": {"c": null, "é": {}}\n}\n',
            "b.json": "// top\n{a: 0x1F, /* in */ 'b': [+1, .5,], // end\n}\n",
        },
        invalid='{"a": 1 "b": 2}\n',
    ),
    "jsonl": Sample(
        {"memory.jsonl": lines('{{"id": "{key}", "value": {value}}}\n')},
        {"a.jsonl": '{"a": [1]}\n\n"x"\n2\n'},
        invalid="1\n{\n}\n",
    ),
    "yaml": Sample(
        {
            "block.yaml": lambda model: yaml.safe_dump(nested(model), sort_keys=False),
            "text.yaml": lines("- name: {key}  # {key}\n  prompt: |\n    Say {value}.\n"),
        },
        {"a.yaml": "# top\na: &x !t\n  - é: 1  # c\n    k:\n  - [1, {b: 2}, c: 3]\nb: *x\nt: |+\n  text\n\n? q\n: >\n  r\n...\n---\n- - 'z'\n"},
        invalid="a: [1\nb: 2\n",
    ),
    "toml": Sample(
        {
            "tables.toml": lines("[servers.{key}]\nvalue = {value}\n", "\n"),
            "array.toml": lines('[[servers]]\nname = "{key}"\nvalue = {value}\n'),
        },
        {"a.toml": '# top\na.b = """x\n""""\nd = 1979-05-27 07:32:00\n[t."u v"]  # c\nl = [\n  1, # c\n  {k = \'v\'},\n]\n[[s]]\n[s.n]\n'},
        invalid="a = 1\na = 2\n",
    ),
    "env": Sample({".env": lines("{key}={key}{value}\n")}, {".env": '# top\nexport A="x\ny" # c\nB=\nno setting\n'}),
    "ini": Sample(
        {"setup.ini": lines("[{key}]\nvalue = {key}{value}\n", "\n")},
        {"a.ini": "k=v\n; c\n[s]\na b : 1\n  more\n\nflag\n"},
    ),
    "python": Sample(
        {
            "tools.py": lines("def {key}():\n    return {key}{value}\n", "\n\n"),
            "registry.py": lambda model: "TOOLS = {" + lines('"{key}": {key}{value}', ", ")(model) + "}\n",
        },
        {"a.py": 'from a import (b,\n  c)\nimport d\n\n@e\nclass F(G):  # c\n    h = {"é": [i(j, k=1)]}\n\n    def l(self): pass\nm; n\nif o:\n    p = (q), r\n'},
        invalid="a = 1\ndef\n",
        use=({"tools.py": "def search():\n    return 1\n"}, {"main.py": "from tools import search\n\nsearch()\n"}),
    ),
    "typescript": Sample(
        {
            "tools.ts": lines("export function {key}() {{\n  return {key}{value};\n}}\n", "\n"),
            "registry.js": lambda model: "const TOOLS = {" + lines("{key}: {key}{value}", ", ")(model) + "};\n",
            "agent.mts": lambda model: "class Agent {\n" + lines("  {key} = {key}{value};\n")(model) + "}\n",
        },
        {
            "a.ts": 'import a, { b,\n  type C } from "./d.js" // c\n\n/** e */\n@f\nexport class G<in T> { // c\n  h = { "é": [i(j, <K>1)] }\n  @l\n  m(): void {}\n}\nn; o\ntry {\n  p\n} catch {\n  switch (q) {\n    case 1:\n      r`${s}`\n  }\n}\n',
            "a.jsx": "#!/usr/bin/env node\nmodule.exports = () => {\n  if (a) b(/[/*]/)\n  else return <c d='//'>it's</c>\n}\n",
        },
        invalid="const a = 1\nfunction b( {\n",
        use=({"tools.ts": "export const limit = 1\n"}, {"main.ts": 'import { limit } from "./tools.js"\n'}),
    ),
    "markdown": Sample(
        {
            "front.md": lambda model: "---\n" + lines("{key}: {key}{value}\n")(model) + "---\n# Skill\n",
            "sections.md": lines("## {key}\n\n- {key} is {key}{value}\n", "\n"),
            "steps.md": numbered,
            "memories/MEMORY.md": lines("{key} is {key}{value}", "\n§\n"),
        },
        {
            "a.md": "---\nname: a\n---\nTitle\n=====\n\n## B\n1. é\n   - b\n\n```\n# no\n```\n| a |\n|---|\n",
            "memories/USER.md": "a\n§\nb\n- c\n§\nd\n",
        },
        invalid="---\nname: [a\n---\nText\n",
    ),
    "prompt": Sample({"notes.txt": lines("{key} is {key}{value}\n")}, {"a.txt": "a\n  b\n\nc\n"}),
    "text": Sample({"run.sh": lines("echo {key} {key}{value}\n")}, {"Makefile": "a: b\n\tc \\\n  d\n\n# é\n"}),
}  # fmt: skip
