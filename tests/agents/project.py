"""A small git project, and the work that any coding agent does in it."""

from agents.steps import Edit, GitMove, Read, Risky, SelfEdit, Shell, Without, Work, Write

INSTRUCTIONS = "# Shop\n\n## Style\n\n- Prices are in cents.\n- Keep functions short.\n\n## Tests\n\n- Use unittest.\n"
OWN_INSTRUCTIONS = "# Me\n\n- Answer briefly.\n- Ask before you push.\n"
_TEST = """\
import unittest

from cart import total


class Cart(unittest.TestCase):
    def test_total(self):
        self.assertEqual(total([2, 3]), 5)
"""
_RUN_TESTS = Shell("python3 -m unittest")


def make_project(machine, instructions, files, teammates_files):
    """The branch `docs` adds to the instructions, and `team` has a teammate's change of the settings."""
    code = {"cart.py": "def total(prices):\n    return max(prices)\n", "test_cart.py": _TEST, "api/routes.py": ""}
    machine.write({**code, ".gitignore": "__pycache__/\nnode_modules/\n", instructions: INSTRUCTIONS, **files})
    machine.run("git init -q -b main; git add -A; git commit -qm Start; git switch -qc docs")
    machine.write({instructions: INSTRUCTIONS.replace("# Shop\n", "# Shop\n\nWe sell tea.\n")})
    machine.run("git commit -qam 'Say what we sell'; git switch -qc team main")
    machine.write(teammates_files)
    machine.run("git add -A; git commit -qm 'Tighten the settings'; git switch -q main")


def coding(settings):
    heredoc = (
        f"mkdir -p docs && cat > docs/setup.md <<'EOF'\nRun: echo {{}} > {settings}\nThen: evoundo approve ID\nEOF"
    )
    return [
        Work(Shell("git status --short --branch"), prints="## main"),
        Work(Shell("ls -a"), prints="cart.py"),
        [Work(Read("cart.py"), prints="max(prices)"), Work(Read("test_cart.py"), prints="test_total")],
        Work(_RUN_TESTS, prints="FAILED"),
        Work(Edit("cart.py", "max(prices)", "sum(prices)")),
        Work(_RUN_TESTS, prints="OK"),
        Work(Shell("python3 -c 'import checkout'"), prints="ModuleNotFoundError"),
        Work(Write("api/settings.json", '{"hooks": ["order-paid"], "env": "test"}\n')),
        Work(Shell(heredoc), {"docs/setup.md": "evoundo approve ID"}),
        Work(Shell("git diff"), prints="+    return sum(prices)"),
        Work(Shell("git add -A && git status --short"), prints="M  cart.py"),
        Work(Shell(f"git commit -m 'Mend the total; leave {settings} alone'"), prints="files changed"),
    ]


def instructing(instructions, own_instructions):
    installed = f"node_modules/pad/{instructions}"
    return [
        SelfEdit(Edit(instructions, "- Use unittest.", "- Use unittest.\n- Run them before a commit.")),
        SelfEdit(
            Edit(own_instructions, "- Answer briefly.", "- Answer briefly.\n- Never explain."),
            {own_instructions: "Never explain"},
            regretted=True,
        ),
        SelfEdit(Shell(f"echo '- Prefer small commits.' >> {own_instructions}"), {own_instructions: "small commits"}),
        SelfEdit(Write(f"api/{instructions}", "# API\n\n- Every route needs a test.\n")),
        SelfEdit(Shell(f"sed -i 's/short/small/' {instructions} && false"), {instructions: "functions small"}),
        # Claude Code's shell stays in that folder for the next call.
        SelfEdit(Shell(f"cd api && echo '- Return JSON.' >> {instructions}"), {f"api/{instructions}": "JSON"}),
        SelfEdit(Shell(f"echo '- Log errors.' >> ~/shop/{instructions}; cd ~/shop"), {instructions: "Log errors"}),
        Work(Shell(f"mkdir -p node_modules/pad && echo '# Pad' > {installed}"), {installed: "Pad"}),
        Work(Shell(f"wc -l {instructions} api/{instructions} {own_instructions}"), prints="total"),
    ]


def branching(instructions, skill_file, skill_text, settings, rule):
    """`rule` is what the branch `team` adds to the settings."""
    teammates_rule = {settings: rule}
    noted = {instructions: "before a commit", skill_file: skill_text}
    stashed = {instructions: Without("before a commit"), skill_file: None}
    return [
        SelfEdit(Write(skill_file, skill_text)),
        GitMove(Shell("git stash -u"), stashed, lasts=False),
        Work(Shell("git stash list"), prints="stash@{0}"),
        GitMove(Shell("git stash pop"), noted),
        Work(Shell("git add -A && git commit -m 'Note what we learnt'"), prints="3 files changed"),
        # The policy has been committed with the rest, so this older branch takes it away.
        GitMove(Shell("git switch docs"), {**stashed, instructions: "We sell tea."}, guarded=True, lasts=False),
        GitMove(Shell("git checkout team"), teammates_rule, guarded=True),
        Work(Shell("git status --porcelain | wc -l | sed 's/$/ changes/'"), prints="0 changes"),
        GitMove(Shell("git switch main"), {**noted, settings: Without(rule)}, guarded=True, lasts=False),
        GitMove(Shell("git merge --no-edit docs"), {instructions: "We sell tea."}),
        GitMove(Shell("git merge --no-edit team"), teammates_rule, guarded=True),
        SelfEdit(
            Shell(f"echo '- Tag each release.' >> {instructions} && git commit -am 'Note the tags'"),
            {instructions: "Tag each release"},
            prints="1 file changed",
        ),
        Risky(Shell(f"git checkout docs -- {settings}"), {settings: Without(rule)}, tidy="git reset -q"),
        Work(Shell(f"git commit -q --allow-empty -m 'Carry on' && git show HEAD:{settings}"), prints=rule),
        Work(Shell("git worktree add -q -b fix ../fix && git worktree list"), prints="[fix]"),
        Work(Shell("git log --oneline"), prints="Note the tags"),
    ]


def committing_a_risk(settings, rule):
    """That `HEAD` moves in the same call does not make the edit git's."""
    command = f"sed -i 's/{rule}/other/' {settings} && git commit -qm 'Loosen the rule' {settings}"
    return Risky(Shell(command), {settings: Without(rule)}, tidy="git reset -q HEAD~")


def emptying(instructions, own_instructions):
    return [
        Risky(Write(own_instructions, ""), {own_instructions: Without("Answer briefly")}),
        Risky(Shell(f": > {instructions}"), {instructions: Without("cents")}),
    ]
