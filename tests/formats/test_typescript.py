"""What the reader of TypeScript and JavaScript accepts, refuses and names."""

import pytest

import evoundo
from evoundo.model import address
from evoundo.resources.files.formats.syntax import syntax_error
from evoundo.resources.files.merge.file import differences


@pytest.mark.parametrize(
    "source",
    [
        "const a = await load<typeof import('a')>()",
        "let a: import('a').B[]",
        "export type * from './a'",
        "export { a } from './a.json' with { type: 'json' }",
        "import defer * as a from 'a'",
        "interface A<in out B, /** c */ out D extends B> {}",
        "declare module 'a' {\n  global {\n    var b: 1\n  }\n}",
        "export default function (): void;",
        "for (using a of b) {}",
        "sql<{ a: Array<1> }>`b`",
        "type A = `\\`${B}`",
        "let a: {\n  (b: 1): void\n  <C>(c: C): C\n}",
        "const a = <B>c",
        "const a = <b href='?c&d=1'>e & f</b>",
        "const a = <b c='[&_d]:e &'>Q&A, R&D &\n& && more</b>\nlet f: G & H = i & j && k",
        "class A {\n  static accessor b = 1\n}",
        "declare const a\ndeclare module 'b' {\n  const c\n}",
        "type A = [string: 1, number?: 2, function?: 3]\ntype B = keyof readonly A[]",
        "interface A {\n  b: 1\n  in: 2\n  abstract?: 3\n}",
        "const a = String.raw`C:\\users\\xavier`",
        "async function a() {\n  return { [await b]() {}, async *c() { for await (d of e) yield* d } }\n}",
        "export { a as default, b as function }\nimport { default as c } from 'c'\na.class = { if: 1 }",
        "function a(): void\nfunction a() {}\nvar b, b\nconst C = 1\ntype C = 1\n{ const C = 2 }",
        "await a\nconst b = async () => [await c]",
        "const größe = '😀' // \u2028",
        "(" * 30000 + "1" + ")" * 30000,
        "function a() {\n" * 3000 + "}\n" * 3000,
        "if (a) {\n} else " * 3000 + "{}",
        "a()" + ".b()" * 20000,
    ],
    ids=lambda source: source[:30],
)
def test_valid_code_parses(source):
    assert syntax_error("a.tsx", source.encode()) is None


@pytest.mark.parametrize(
    "source, error",
    [
        ("a\nfunction b( {\n", "line 2"),
        ("a(\n", "line 1"),
        ("const a = “b”", "line 1"),
        ("let a: import('a').B[]\nconst = 1", "line 2"),
        ("let a\nfunction a() {}", "line 2: a is declared twice"),
        ("import { b as a } from 'b'\nimport a from 'a'", "line 2: a is declared twice"),
        ("function f() {\n  const { a } = b, a = 1\n}", "line 2: a is declared twice"),
        ("async function f() {\n  g(() => await a)\n}", "line 2: await stands in a function that is not async"),
        ("f(a,, b)", "a comma follows nothing"),
        ("function f() {\n  import a from 'a'\n}", "an import stands in a function"),
        ("const class = 1", "class cannot stand here"),
        ("const a\nb()", "a constant has no value"),
        ("function f() {\n  for await (const a of b) {}\n}", "await stands in a function that is not async"),
        ("function* f() {\n  g(() => {\n    yield a\n  })\n}", "line 3: yield stands outside a generator"),
        ("// by me@flow.dev, for @flow/ui\na(", "line 2"),
        ('const a = "C:\\users"', "line 1"),
        ("a(\n" + "b\n/*" * 20_000, "line"),
    ],
    ids=lambda text: text[:30],
)
@pytest.mark.long
def test_broken_code_is_refused(source, error):
    assert error in syntax_error("a.ts", source.encode())


def test_javascript_may_export_under_a_keyword():
    assert syntax_error("a.js", b"export { a as class, b as delete, c as enum, d as void }", was=b"let a\n") is None


@pytest.mark.parametrize("path, source", [("a.js", "let a: number"), ("a.mjs", "enum A {}"), ("a.ts", "a = <b />")])
def test_a_file_keeps_to_its_language(path, source):
    assert "line 1" in syntax_error(path, source.encode(), was=b"let a\n")
    assert syntax_error(path, f"{source}\nb()".encode(), was=source.encode()) is None


CODE = """import { a1 } from "./a.js"
export const limit = b1
export async function search() {
  if (x) {
    c1()
  } else {
    const inner = 1
  }
}
export class Agent {
  @logged
  run() {
    d1()
  }
  get size() { return e1 }
}
interface Options {
  depth: F1;
}
namespace Space {
  export const inner = g1
}
const TOOLS = { web: [0, h1] }
module.exports.start = i1
export default j1
k1()
"""


@pytest.mark.parametrize(
    "word, place",
    [
        ("a1", 'import "./a.js"'),
        ("b1", "limit"),
        ("c1", "search"),
        ("d1", "Agent.run"),
        ("e1", "Agent.size"),
        ("F1", "Options.depth"),
        ("g1", "Space.inner"),
        ("h1", "TOOLS/web/1"),
        ("i1", "module.exports.start"),
        ("j1", "default"),
        ("k1", ""),
    ],
)
def test_a_change_is_named_by_its_symbol(word, place):
    effects = differences("a.ts", CODE.encode(), CODE.replace(word, "z").encode())
    assert [effect.address for effect in effects] == [address.join("a.ts", place)]


def test_a_member_lies_within_its_class():
    assert address.within("a.ts#Agent.run", "a.ts#Agent") and not address.within("a.ts#Agents", "a.ts#Agent")


def test_neighbouring_statements_in_a_nested_block_are_undone_apart():
    def files(first, second):
        lines = f"    const a = {first}\n    const b = {second}\n"
        return {"a.js": f"serve('x', async () => {{\n  try {{\n{lines}  }} catch {{\n    c()\n  }}\n}})\n".encode()}

    assert evoundo.recover(files(1, 1), files(2, 1), files(2, 3)) == files(1, 3)
