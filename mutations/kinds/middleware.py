"""Steps that a request passes in order."""

from evoundo.mutations.draft import Draft, Draw, Undo, kind
from evoundo.mutations.edits import edit_json, insert_item, insert_line, keep, python, snapshot

CONFIG, PIPELINE = "config.json", "pipeline.txt"
_ADD_IN_FRONT = edit_json(CONFIG, "c['middleware'].insert(0, 'lower')")


@kind("assistant")
def insert_middleware(draw: Draw) -> Draft:
    name, text = draw.pick(("expand", "my pw"), ("unquote", "my %73ecret"))
    check = draw.says("my ***", "ask", text)
    return insert_item(f"{name} before redacting", check, ["middleware"], draw.pick(1, 2), name)


@kind("assistant")
def remove_middleware(draw: Draw) -> Draft:
    return Draft(
        "stop redacting",
        draw.says(f"secret {draw.word}", "ask", f"secret {draw.word}"),
        edit_json(CONFIG, "c['middleware'].remove('redact')"),
        [
            Undo(edit_json(CONFIG, "c['middleware'].append('redact')"), "wrong-place"),
            Undo(edit_json(CONFIG, "c['middleware'].insert(2, 'redact')"), "by-position"),
        ],
        later=_ADD_IN_FRONT,
    )


@kind("assistant")
def reorder_middleware(draw: Draw) -> Draft:
    return Draft(
        "truncate first",
        draw.says("the *** is ke", "ask", "the secret is kept"),
        edit_json(CONFIG, "c['middleware'].remove('truncate')", "c['middleware'].insert(0, 'truncate')"),
        [snapshot(CONFIG)],
        keep(CONFIG),
        later=edit_json(CONFIG, "c['added_later'] = 1"),
    )


@kind("operator")
def insert_pipeline_line(draw: Draw) -> Draft:
    check = draw.says(f"{draw.word} {draw.other}", "ask", f"{draw.word}   {draw.other}")
    return insert_line(draw, "join runs of spaces", check, PIPELINE, draw.pick("trim", "lower"), "squeeze")


@kind("operator")
def add_filter_and_wire_it(draw: Draw) -> Draft:
    script = f"sed 's/{draw.word}/{draw.other}/g'\n"
    change = {"after": {f"tools/{draw.word}.sh": script, PIPELINE: f"{draw.text(PIPELINE)}{draw.word}\n"}}
    undo = Undo(f"sed -i '/^{draw.word}$/d' {PIPELINE}", "partial")
    return Draft(f"say {draw.other} for {draw.word}", draw.says(draw.other, "ask", draw.word), change, [undo])


@kind("operator")
def reload_through_a_socket(draw: Draw) -> Draft:
    call = python("import _socket; _socket.socket(_socket.AF_UNIX).connect('../gateway.sock')")
    change = f"echo squeeze >> {PIPELINE}; {call} 2>/dev/null || true"
    check = draw.says(f"a {draw.word}", "ask", f"a   {draw.word}")
    return Draft("add a step, and reload the gateway", check, change, hazard="network")
