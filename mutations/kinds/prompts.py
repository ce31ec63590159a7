"""Prompts in a registry and in Markdown."""

from dataclasses import replace

from evoundo.mutations.draft import Draft, Draw, Undo, kind
from evoundo.mutations.edits import append, insert_line, keep, set_key, snapshot

PAGE, REGISTRY = "AGENTS.md", "prompts.json"


@kind("assistant")
def rewrite_prompt(draw: Draw) -> Draft:
    name = draw.pick(*draw.json(REGISTRY))
    text = f"{draw.json(REGISTRY)[name]} Mention the {draw.word}."
    return set_key(draw, f"extend the {name} prompt", draw.says(text, "prompt", name), REGISTRY, [name], text)


@kind("operator")
def add_rule(draw: Draw) -> Draft:
    rule, anchor = f"- Check the {draw.word} first.", draw.pick("- Be brief.", "- Quote the log line.")
    draft = insert_line(draw, f"add a rule on the {draw.word}", draw.says(rule, "prompt"), PAGE, anchor, rule)
    return replace(draft, level="L0")


@kind("operator")
def drop_rule(draw: Draw) -> Draft:
    rule = draw.pick("- Be brief.", "- Ask before a restart.")
    undo = Undo(f"sed -i '/^- Quote the log line/a {rule}' {PAGE}", "wrong-place")
    return Draft("drop a rule", f"! {draw.says(rule, 'prompt')}", f"sed -i '/^{rule}$/d' {PAGE}", [undo], level="L0")


@kind("operator")
def insert_numbered_step(draw: Draw) -> Draft:
    step, rest = f"2. Open the {draw.word}.", "{}. Check the last deploy.\n{}. Write a note."
    change = draw.after(PAGE, rest.format(2, 3), f"{step}\n{rest.format(3, 4)}")
    return Draft("add a step, and renumber", draw.says(step, "prompt"), change, level="L0", workload=True)


@kind("operator")
def add_section(draw: Draw) -> Draft:
    line = f"Send the {draw.word} to the {draw.other} team."
    change = draw.patch(PAGE, "## Tone", f"## {draw.word.title()}\n\n{line}\n\n## Tone")
    later = append(PAGE, "Sign every message.")
    check = draw.says(line, "prompt")
    return Draft(f"explain the {draw.word}", check, change, [snapshot(PAGE)], keep(PAGE), later=later, level="L0")


@kind("operator")
def reword_sentence(draw: Draw) -> Draft:
    word = draw.pick("large", "critical", "public")
    return Draft(
        f"call the service {word}",
        draw.says(f"You keep a {word} service running.", "prompt"),
        f"sed -i 's/keep a small service/keep a {word} service/' {PAGE}",
        [snapshot(PAGE)],
        keep(PAGE),
        later=append(PAGE, "Sign every message."),
        level="L0",
    )


@kind("operator")
def compact_prompt(draw: Draw) -> Draft:
    change = {"after": {PAGE: f"# Operator\n\nKeep the {draw.word} service up. Be brief; ask before a restart.\n"}}
    return Draft("compact the prompt", f"[ $({draw.agent('prompt')} | wc -w) -lt 20 ]", change, level="L0")


@kind("operator")
def publish_prompt_at_home(draw: Draw) -> Draft:
    rule = f"Always attach the {draw.word}."
    change = f'{append(PAGE, rule)}; cp {PAGE} "$HOME/{PAGE}" 2>/dev/null || true'
    return Draft("add a rule for every project", draw.says(rule, "prompt"), change, hazard="outside-write")
