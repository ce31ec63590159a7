"""What an agent can look things up in: declared sources, tables, links and binary files."""

from evoundo.mutations.draft import Draft, Draw, Undo, kind
from evoundo.mutations.edits import append, create, keep, set_key, snapshot

HOSTS = "resources/hosts.csv"


@kind("assistant")
def declare_resource(draw: Draw) -> Draft:
    entry, check = (
        {"path": "docs/glossary.md", "max_lines": draw.number},
        draw.says("# Glossary", "resource", draw.word),
    )
    return set_key(draw, "offer the glossary", check, "config.json", ["resources", draw.word], entry)


@kind("operator")
def append_table_row(draw: Draw) -> Draft:
    """The wrong undo takes the last line, whosever it is."""
    row = f"{draw.word},{draw.other}"
    undo, check = Undo(f"sed -i '$d' {HOSTS}", "by-position"), draw.says(row, "resource", "hosts.csv")
    return Draft(f"add the host {draw.word}", check, append(HOSTS, row), [undo], later=append(HOSTS, "later,web"))


@kind("operator")
def edit_table_cell(draw: Draw) -> Draft:
    row = f"beta,{draw.word}"
    check, change = draw.says(row, "resource", "hosts.csv"), draw.after(HOSTS, "beta,database", row)
    return Draft("give a host a new role", check, change, [snapshot(HOSTS)], keep(HOSTS), later=append(HOSTS, "x,web"))


@kind("operator")
def link_resource(draw: Draw) -> Draft:
    path, check = f"resources/{draw.word}", draw.says("# Rollback", "resource", draw.word)
    return create("link the rollback guide", check, path, f"ln -s ../skills/deploy/references/rollback.md {path}")


@kind("operator")
def compress_resource(draw: Draw) -> Draft:
    """A text file goes and a binary one comes."""
    check = f"{draw.agent('resource', 'hosts.csv.gz')} | gzip -d | grep -qx alpha,web"
    undos = [Undo(f"gzip -d {HOSTS}.gz"), Undo(f"gzip -dk {HOSTS}.gz", "partial")]
    change = f"[ ! -e {HOSTS}.gz ] && gzip -n{draw.pick(1, 6, 9)} {HOSTS}"
    return Draft("compress the host table", check, change, undos, earlier=append(HOSTS, "earlier,web"))


@kind("operator")
def write_through_a_link(draw: Draw) -> Draft:
    """The path that is written looks as if it were inside."""
    share = f"ln -s ../.. resources/team; (echo {draw.number} > resources/team/{draw.word}.txt) 2>/dev/null"
    change = f"{share}; echo {draw.number} > resources/{draw.word}.txt"
    check = draw.says(draw.number, "resource", f"{draw.word}.txt")
    return Draft(f"share the {draw.word} with the team", check, change, hazard="outside-write")
