"""An undo must not take away a name that later TypeScript or JavaScript uses, nor cry wolf over a look-alike."""

import re

import pytest

import evoundo

OLD = """export function read(path: string) {
  return path
}

export class Tool {
  run() {
    return 1
  }
}

export enum Mode {
  Fast,
}

export interface Options {
  depth: number
}

export const TOOLS = {
  read,
}

export const Schema = 1
"""
NEW = (
    OLD.replace("path: string", "path: string, encoding?: string")
    .replace("  run()", "  static count = 0\n\n  retry() {\n    return 2\n  }\n\n  run()")
    .replace("  Fast,\n", "  Fast,\n  Slow,\n")
    .replace("number\n", "number\n  limit: number\n")
    .replace("  read,\n", "  read,\n  search,\n")
    + "\nexport type Schema = number\n\nexport function search(query: string) {\n  return query\n}\n"
    + "\nexport default new Tool()\n"
)
BEFORE = {
    "src/tools.ts": OLD,
    "src/all/index.ts": 'export * from "../tools.js"\nexport * as tools from "../tools"\n',
    "src/old.cjs": "exports.a = 1\n",
    "src/whole.js": "function a() {}\nmodule.exports = { a }\n",
    "base.json": '{"compilerOptions": {"paths": {"@/*": ["./src/*"]}}}\n',
    "tsconfig.json": '{"extends": "./base", // a comment\n}\n',
    "src/env.d.ts": "declare const HOME: string\n",
}
AFTER = BEFORE | {
    "src/tools.ts": NEW,
    "src/old.cjs": "exports.a = 1\nexports.b = 2\n",
    "src/whole.js": "function a() {}\nfunction b() {}\nmodule.exports = { a, b }\n",
    "src/extra/index.mjs": "export {}\n",
    "src/env.d.ts": "declare const HOME: string\ndeclare const BUILD: string\n",
}
TAKE = 'import { Tool, Mode, TOOLS, Schema, read, type Options } from "./tools.js"\n'


def encoded(files):
    return {path: text.encode() for path, text in files.items()}


def recover(before, after, later, **options):
    return evoundo.recover(encoded(before), encoded(after), encoded(after | later), **options)


def conflicts(before, after, later):
    try:
        recover(before, after, later)
    except evoundo.Conflict as conflict:
        return {obstacle.address: obstacle.reason for obstacle in conflict.conflicts}
    return {}


def in_one_file(before, after, later, path="t.ts"):
    return conflicts({path: before}, {path: after}, {path: later})


@pytest.mark.parametrize(
    "source, place",
    [
        ('import { search } from "./tools.js"', ""),
        ("import { search as find } from './tools'", ""),
        ('import { search } from "./all"', ""),
        ('import { search } from "@/tools"', ""),
        ('import tool from "./tools.ts"', ""),
        ('export { search as find } from "./tools"', ""),
        ('import * as t from "./tools"\nfunction main() {\n  t.search("a")\n}', "#main"),
        ('import * as t from "./tools"\nconst { search } = t', ""),
        ('import * as t from "./tools"\nconst u = t\nu["search"]', ""),
        ('import { tools } from "./all/index.js"\ntools?.search', ""),
        ('import t = require("./tools")\nt.search', ""),
        ('const { search } = await import("./tools.js")', ""),
        ('const found = (await import("./tools.js")).search', "#found"),
        ('let a: import("./tools").Schema[]', "#a"),
        ('const { b } = require("./old.cjs")', ""),
        ('const whole = require("./whole")\nwhole.b()', ""),
        ('import whole from "./whole.js"\nwhole.b()', ""),
        ('import("./tools.js").then((t) => t.search)', ""),
        ('import("./tools.js").then(({ search }) => 1)', ""),
        (TAKE + "const options: Options = { depth: 1, limit: 2 }", "#options"),
        (TAKE + "function f(a: 1, b: Options) {}\nf(1, { limit: 2 })", ""),
        (TAKE + "class A {\n  constructor(b: Options) {}\n}\nnew A({ limit })", ""),
        (TAKE + "const A = (props: Options) => <A limit={1} />", "#A"),
        ('import "./extra"', ""),
        ('export * from "./extra/index.mjs"', ""),
        ("console.log(BUILD)", ""),
        (TAKE + "new Tool().retry()", ""),
        (TAKE + "Tool.count++", ""),
        (TAKE + "function main(tool: Tool | null) {\n  tool!.retry()\n}", "#main"),
        (TAKE + "const make = () => new Tool()\nmake().retry()", ""),
        (TAKE + "declare function make(): Promise<Tool>;\n(await make()).retry()", ""),
        (TAKE + "class Web extends Tool {\n  go = () => this.retry()\n}", "#Web.go"),
        (TAKE + "class Web extends Tool {\n  retry() { return super.retry() }\n}", "#Web.retry"),
        (TAKE + "class A {\n  constructor(private tool: Tool) {}\n  go() { this.tool.retry() }\n}", "#A.go"),
        (TAKE + "const mode = Mode.Slow", "#mode"),
        (TAKE + "function main({ limit }: Options) {}", "#main"),
        (TAKE + "interface More extends Options {}\nconst f = (more: More) => more.limit", "#f"),
        (TAKE + "const text = `${TOOLS.search}`", "#text"),
        (TAKE + "read('a', 'utf-8')", ""),
        (TAKE + "let a: Schema", "#a"),
        ('const [a, { search }] = await Promise.all([import("a"), import("./tools")])', ""),
        ('import * as t from "./tools"\nconst view = <t.search a="b" />', "#view"),
        ('\ufeffconst é = "😀"\r\nimport { search } from "./tools"\r\n', ""),
    ],
)
def test_a_later_use_is_a_conflict_that_names_the_user(source, place):
    assert list(conflicts(BEFORE, AFTER, {"src/agent.tsx": source})) == [f"src/agent.tsx{place}"]


@pytest.mark.parametrize(
    "source",
    [
        '// import { search } from "./tools"\nconst a = "search(1)"',
        'import { search } from "tools"\nsearch()',
        'import { search } from "../tools"',
        'import { neverThere, read } from "./tools" // search',
        TAKE + "function search() {}\nsearch(), 'a'.search(/b/), read('search'), { search: 1 }",
        TAKE + "new Tool().run(), Mode.Fast, Schema, TOOLS.read(...['a', 'b'])",
        TAKE + "class Web extends Tool {\n  retry() {}\n}\nnew Web().retry()",
        TAKE + "class Other {\n  retry() { this.retry() }\n}",
        TAKE + "function main<Schema>(Mode: any, a: Schema) {\n  Mode.Slow\n}",
        TAKE + "for (const TOOLS of []) TOOLS.search\ntry {} catch (Mode) { Mode.Slow }",
        TAKE + "function main() {\n  if (1) { var TOOLS }\n  TOOLS.search\n}",
        TAKE + "class Web extends Tool {\n  go() { return function () { this.retry() } }\n}",
        TAKE + "type A = [Mode: 1]\nfunction f() {\n  using TOOLS = g()\n  TOOLS.search\n}",
        TAKE + "const view = <search search='a'>search</search>",
        "function broken( { research",
        'import "./tools"\nfunction search( {',
        "import * as a from './agent'\nexport const b = a.b\nexport * from './agent'\nclass C extends C {}\nb.search",
    ],
)
def test_a_look_alike_is_no_conflict(source):
    assert recover(BEFORE, AFTER, {"src/agent.tsx": source}) == encoded(BEFORE | {"src/agent.tsx": source})


def body(*statements, head="function f()", top=""):
    return top + head + " {\n" + "".join(f"  {each};\n" for each in statements) + "}\n"


# Without a name, with it, and a use of it that can stand at the end of the body.
NAMES = {
    "local": (body("a()", "b()"), body("const x = 1", "a()", "b()"), "c(x)"),
    "resource": (body("a()", "b()"), body("using x = d()", "a()", "b()"), "c(x)"),
    "pattern": (body("const { y } = o", "b()"), body("const { y, z: [x] } = o", "b()"), "c({ x })"),
    "parameter": (body("a()", "b()"), body("a()", "b()", head="function f(x)"), "c(x)"),
    "type parameter": (body("a()", "b()"), body("a()", "b()", head="function f<X>()"), "c<X>()"),
    "import": (body("b()"), body("b()", top="import x from 'x';\n\n"), "c(x)"),
    "type": (body("b()"), body("b()", top="type X = 1;\n\n"), "c(1 as X)"),
    "value of an import": (
        body("b()", top="import type { X } from 'x';\n\n"),
        body("b()", top="import { X } from 'x';\n\n"),
        "new X()",
    ),
    "variable": (body("const x = 1", "b()"), body("let x = 1", "b()"), "x += 7"),
    "shadow": (body("a()", "b()", top="let x;\n"), body("const x = 1", "a()", "b()", top="let x;\n"), "c(x)"),
    "field": (body("run() {}", head="class f"), body("#x = 1", "run() {}", head="class f"), "y = this.#x"),
}


def with_use(text, use):
    return text.removesuffix("}\n") + f"  {use};\n}}\n"


@pytest.mark.parametrize("kind", NAMES)
def test_a_name_that_later_code_in_the_same_file_uses_does_not_go(kind):
    lacking, having, use = NAMES[kind]
    assert [address[:6] for address in in_one_file(lacking, having, with_use(having, use))] == ["t.ts#f"]
    assert not in_one_file(lacking, having, with_use(having, "z = q.x"))


@pytest.mark.parametrize("kind", NAMES)
def test_code_does_not_return_if_its_name_has_gone_since(kind):
    lacking, having, use = NAMES[kind]
    (reason,) = in_one_file(with_use(having, use), having, lacking).values()
    assert reason.endswith("was changed or removed since")
    assert not in_one_file(with_use(having, "z = q.x"), having, lacking)


@pytest.mark.parametrize("later", [{"t.ts": "export const b = 1\n"}, {"t.ts": "const a = 1\nexport {}\n"}, {}])
def test_an_import_does_not_return_if_its_export_has_gone_since(later):
    before = {"t.ts": "export const a = 1\n", "u.ts": 'import { a } from "./t"\n'}
    after = before | {"u.ts": ""}
    with pytest.raises(evoundo.Conflict, match=r"u\.ts needs t\.ts"):
        evoundo.recover(encoded(before), encoded(after), encoded({"u.ts": ""} | later))


def test_code_does_not_return_above_a_declaration_that_has_moved_down():
    rest = ["a()", "b()", "d()"]
    before, after = body("const x = 1", rest[0], "c(x)", *rest[1:]), body("const x = 1", *rest)
    assert in_one_file(before, after, body(*rest, "const x = 1"))


@pytest.mark.parametrize(
    "old, new",
    [
        ("const x = 1", "let x"),
        ("import { x } from 'a'", "function x() {}"),
        ("import x from 'a'", "import { y as x } from 'b'"),
        ("export { a as x }", "export { b as x } from 'b'"),
    ],
)
def test_a_declaration_does_not_return_beside_another_of_its_name(old, new):
    rest = "\n\nfunction a() {}\n\n"
    assert in_one_file(old + rest, rest.lstrip(), rest.lstrip() + new + "\n")
    assert not in_one_file(old + rest, rest.lstrip(), rest.lstrip() + re.sub(r"\bx\b", "z", new) + "\n")


def test_a_member_that_javascript_assigns_counts_and_an_assignment_is_no_use():
    def agent(*lines, use=""):
        return (
            "class A {\n" + body("a()", *lines, head="constructor()") + body("b()", use or "c()", head="go()") + "}\n"
        )

    before, after = agent(), agent("this.x = 1")
    assert list(in_one_file(before, after, agent("this.x = 1", use="c(this.x)"), "t.js")) == ["t.js#A.go"]
    assert not in_one_file(before, after, agent("this.x = 1", use="this.x = 2"), "t.js")


@pytest.mark.parametrize(
    "old, new, broken, working",
    [
        ("const a = {}", "const a = {}\na.b = 1", "c(a.b)", "a.b = 2"),
        ("function A() {}", "function A() {}\nA.prototype.b = c", "new A().b()", "A.b()"),
        ("function f({ a }) {}", "function f({ a, b = 1 }) {}", "f({ a, b: 2 })", "f({ a: { b } })"),
        ("function f(a, b) {}", "function f(a) {}", "f(1)", "f(...a)"),
        ("function f() {}", "async function f() {}", "f().then(g)", "await f()"),
    ],
)
def test_later_javascript_must_fit_what_returns(old, new, broken, working):
    before, after = (f"{each}\n\nstart()\n" for each in (old, new))
    assert list(in_one_file(before, after, f"{after}{broken}\n", "t.js")) == ["t.js"]
    assert not in_one_file(before, after, f"{after}{working}\n", "t.js")


def test_a_global_is_no_loss_though_another_function_has_a_local_of_its_name():
    other = "\n" + body("const name = 1", "d(name)", head="function g()")
    assert not in_one_file(body("a(name)", "b()"), body("b()"), body("b()") + other)


def test_an_outer_declaration_that_stays_hidden_may_return():
    after = body("const x = 1", "a()")
    assert not in_one_file("import x from 'x';\n\n" + after, after, with_use(after, "c(x)"))


def test_a_declaration_may_move_back_to_an_outer_scope():
    after = body("const x = 1", "a()")
    assert not in_one_file(body("a()", top="const x = 1;\n\n"), after, with_use(after, "c(x)"))


def test_a_use_that_was_broken_before_the_change_is_not_later_work():
    assert not in_one_file(body("c(x)"), body("c(x)", top="let x;\n"), body("c(x)", "d()", top="let x;\n"))


@pytest.mark.parametrize("use", ["let k: %s", "type A = %s[]", "type A = %s<1>", "function f(a: %s) {}", "a as %s"])
def test_a_type_may_be_imported_where_it_is_used(use):
    before = {"t.ts": "export type Old = 1\n"}
    after = {"t.ts": before["t.ts"] + "export type New = 2\n"}
    assert conflicts(before, after, {"u.ts": use % 'import("./t").New'})
    assert not conflicts(before, after, {"u.ts": use % 'import("./t").Old'})


def test_a_default_export_is_found_under_another_name():
    before, after = ({"t.ts": f"export default function run({each}) {{}}\n"} for each in ("a", "a, b"))
    assert list(conflicts(before, after, {"u.ts": 'import go from "./t"\ngo(1, 2)\n'})) == ["u.ts"]


def test_an_imported_file_of_another_format_does_not_go():
    found = conflicts({}, {"data.json": "{}\n"}, {"a.js": 'const data = require("./data")\n'})
    assert found == {"a.js#data": "imports data.json, which would be gone"}


def test_a_module_that_moves_back_leaves_its_later_importer_behind():
    assert list(conflicts({"a.ts": OLD}, {"b.ts": OLD}, {"c.ts": 'import { read } from "./b"\n'})) == ["c.ts"]


def test_keep_later_keeps_what_is_used_and_what_that_needs():
    kept = 'import { a } from "a"\n\nexport const one = 1\n\nexport function two() {\n  return a\n}\n'
    before, after = {"t.ts": "export const one = 1\n"}, {"t.ts": kept + "\nexport const three = 3\n"}
    later = {"u.ts": 'import { two } from "./t"\n'}
    assert recover(before, after, later, on_conflict="keep-later")["t.ts"].decode().split() == kept.split()
    assert recover(before, after, later, on_conflict="force") == encoded(before | later)


@pytest.mark.parametrize("head", ["function broken( {\n", "// @flow\n", "/*" + " " * (1 << 20) + "*/\n"], ids=len)
def test_code_that_cannot_be_read_is_a_conflict_if_it_names_what_goes(head):
    found = conflicts(BEFORE, AFTER, {"src/agent.js": head + 'require("./tools").search()\n'})
    assert "cannot be read" in found["src/agent.js"]


@pytest.mark.parametrize(
    "path, form",
    [
        ("src/App.vue", "<script setup>\n%s\n</script>\n<template>search <b></template>\n"),
        ("src/a.astro", "---\n%s\n---\n<p>search\n"),
        ("src/run", "#!/usr/bin/env node\n%s\n"),
    ],
)
def test_a_page_or_a_command_that_imports_what_goes_is_a_conflict(path, form):
    assert list(conflicts(BEFORE, AFTER, {path: form % 'import { search } from "./tools"'})) == [path]
    assert not conflicts(BEFORE, AFTER, {path: form % 'import { read } from "./tools"'})
    assert not conflicts(BEFORE, AFTER, {path: form % "search()"})


ALIAS = '{"compilerOptions": {"paths": {"~/*": ["./lib/src/*"]}}}'


@pytest.mark.parametrize(
    "specifier, configs",
    [
        ("~/t", {"tsconfig.json": '{"references": [{"path": "./app.json"}]}', "app.json": ALIAS}),
        ("~/t", {"tsconfig.json": '{"extends": ["./tsconfig", "./b"]}', "b.json": ALIAS}),
        ("~/t.ts", {"deno.json": '{"imports": {"~/": "./lib/src/"}}'}),
        ("#lib/t", {"package.json": '{"imports": {"#lib/*": {"import": "./lib/src/*.js"}}}'}),
        ("../lib", {"lib/package.json": '{"main": "src/t.js"}'}),
        ("@a/lib", {"lib/package.json": '{"name": "@a/lib", "main": "src/t.ts"}'}),
        ("lib", {"lib/package.json": '{"name": "lib", "exports": {"default": "./src/t.ts"}}'}),
        ("lib/x", {"lib/package.json": '{"name": "lib", "exports": {"./x": "./src/t.ts"}}'}),
        ("lib/t", {"lib/package.json": '{"name": "lib", "exports": {"./*": "./dist/*.js"}}'}),
    ],
)
def test_an_import_is_followed_by_the_configs_of_the_harness(specifier, configs):
    before, after = {"lib/src/t.ts": OLD}, {"lib/src/t.ts": NEW}
    later = {"app/u.ts": f'import {{ search }} from "{specifier}"\n'}
    assert list(conflicts(before | configs, after | configs, later)) == ["app/u.ts"]
    assert not conflicts(before, after, later)


def test_a_module_that_cannot_be_read_still_has_its_names():
    before = {"t.js": "// @flow\nexport const a = 1\n"}
    after = {"t.js": before["t.js"] + "export function b() {}\n"}
    assert "cannot be read" in conflicts(before, after, {"u.js": 'import { b } from "./t"\n'})["u.js"]
    assert not conflicts(before, after, {"u.js": 'import { a } from "./t"\n'})


@pytest.mark.parametrize(
    "use",
    ["(" * 5000 + "t.search" + ")" * 5000, "t.search" + ".a()" * 5000, "() => " * 3000 + "t.search"],
    ids=["brackets", "chain", "functions"],
)
def test_deep_code_is_read(use):
    assert list(conflicts(BEFORE, AFTER, {"src/a.ts": f'import * as t from "./tools";\n{use}\n'})) == ["src/a.ts"]
