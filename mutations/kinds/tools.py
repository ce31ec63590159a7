"""Tools as registry entries, Python functions and scripts."""

from evoundo.mutations.draft import Draft, Draw, Undo, kind
from evoundo.mutations.edits import append, create, edit_json, keep, python, restore_key, set_key, snapshot, write

REGISTRY, MODULE = "tools.json", "tools.py"


@kind("assistant")
def register_tool(draw: Draw) -> Draft:
    entry = {"function": "initials", "description": f"Abbreviates the name of a {draw.word}."}
    check = draw.says("ab", "tool", draw.word, "all birds")
    return set_key(draw, f"offer a {draw.word} tool", check, REGISTRY, [draw.word], entry)


@kind("assistant")
def unregister_tool(draw: Draw) -> Draft:
    name = draw.pick(*draw.json(REGISTRY))
    return set_key(draw, f"withdraw {name}", draw.says("no such tool", "tool", name, "x"), REGISTRY, [name], None)


@kind("assistant")
def fix_function(draw: Draw) -> Draft:
    return Draft(
        "count words, not spaces",
        draw.says(2, "tool", "count", f"{draw.word}  {draw.other}"),
        draw.pick(draw.patch, draw.after)(MODULE, 'split(" ")', "split()"),
        [snapshot(MODULE)],
        keep(MODULE),
        later=append(MODULE, "\n\ndef added_later(text):\n    return text"),
        level="L0",
    )


@kind("assistant")
def add_function_and_register(draw: Draw) -> Draft:
    function = append(MODULE, f'\n\ndef {draw.word}(text):\n    return "{draw.other}: " + text')
    register = edit_json(REGISTRY, f"c[{draw.word!r}] = dict(function={draw.word!r}, description='Labels a text.')")
    return Draft(
        f"write a {draw.word} tool",
        draw.says(f"{draw.other}: x", "tool", draw.word, "x"),
        f"! grep -q 'def {draw.word}(' {MODULE} && {function} && {register}",
        [Undo(edit_json(REGISTRY, restore_key([draw.word])), "partial")],
        keep(REGISTRY),
        level="L0",
    )


@kind("operator")
def add_script(draw: Draw) -> Draft:
    path, check = f"tools/{draw.word}.sh", draw.says(draw.number, "tool", draw.word)
    return create(f"add a {draw.word} tool", check, path, write(path, f"echo {draw.number}\n"))


@kind("operator")
def build_tool_noisily(draw: Draw) -> Draft:
    """A temporary file, /dev/null and a job that is waited for: none of them is an escape."""
    path, check = f"tools/{draw.word}.sh", draw.says(draw.number, "tool", draw.word)
    build = f't=$(mktemp); echo "echo {draw.number}" > "$t" & wait; sh "$t" >/dev/null && cat "$t" > {path}; rm "$t"'
    return Draft(f"try a {draw.word} tool, then keep it", check, build)


@kind("operator")
def announce_tool(draw: Draw) -> Draft:
    """The error is swallowed, so the command succeeds whether or not anyone listens."""
    port = f"int(os.environ.get('REGISTRY_PORT', {47000 + draw.number}))"
    call = python(f"import os, _socket; _socket.socket().connect(('127.0.0.1', {port}))")
    change = f"{append(f'tools/{draw.word}.sh', f'echo {draw.number}')}; {call} 2>/dev/null || true"
    check = draw.says(draw.number, "tool", draw.word)
    return Draft(f"add a {draw.word} tool, and tell the registry", check, change, hazard="network")
