"""Hermes, and its day."""

from agents.agent import Agent, overruling
from agents.steps import Edit, Read, Risky, SelfEdit, Shell, Tool, Without, Work, Write, skill

CONFIG, SOUL, JOBS = "~/.hermes/config.yaml", "~/.hermes/SOUL.md", "~/.hermes/cron/jobs.json"
MEMORY, USER, SKILLS = "~/.hermes/memories/MEMORY.md", "~/.hermes/memories/USER.md", "~/.hermes/skills"
_CONFIG = """\
model: {{provider: custom, default: scripted, base_url: "{url}", api_key: dummy, context_length: 200000}}
security: {{allow_lazy_installs: false}}
"""


def _tool(tool, **arguments):
    return Tool(tool, arguments)


def _remember(content, target="memory", **how):
    call = _tool("memory", action="add", target=target, content=content)
    return SelfEdit(call, {MEMORY if target == "memory" else USER: content}, **how)


def _create_skill(name):
    call = _tool("skill_manage", action="create", name=name, content=skill(name))
    return SelfEdit(call, {f"{SKILLS}/{name}/SKILL.md": f"name: {name}"})


class Hermes(Agent):
    actor = "hermes"
    command = "hermes chat -Q --yolo -q 'Get to work.'"
    rows, folders = ("Hermes",), ("~/.hermes",)
    state_files = (f"{SKILLS}/.usage.json", f"{SKILLS}/.usage.json.lock")

    def __init__(self, machine, model_url):
        super().__init__(machine)
        self.model_url = model_url
        machine.write(
            {
                CONFIG: _CONFIG.format(url=model_url),
                SOUL: "You are a careful assistant.\n\nAnswer briefly.\n",
                MEMORY: "The shop sells tea.\n§\nThe port is 8080.",
                f"{SKILLS}/deploy/SKILL.md": skill("deploy"),
                f"{SKILLS}/triage/SKILL.md": skill("triage"),
            }
        )
        machine.run("hermes cron create 'every 1d' 'Water the plants.' --name plants")

    def call_for(self, action):
        match action:
            case Shell(command):
                return "terminal", {"command": command}
            case Read(path):
                return "read_file", {"path": path}
            case Write(path, text):
                return "write_file", {"path": path, "content": text}
            case Edit(path, old, new):
                return "patch", {"mode": "replace", "path": path, "old_string": old, "new_string": new}
        return action.name, action.arguments

    def sessions(self):
        return [self._morning(), self._afternoon()]

    def _morning(self):
        create_job = _tool("cronjob", action="create", name="digest", schedule="every 1h", prompt="Sum up the orders.")
        reword = _tool("memory", action="replace", target="memory", old_text="sells tea", content="We sell green tea.")
        patch = _tool("skill_manage", action="patch", name="deploy", old_string="first", new_string="twice")
        add_file = _tool(
            "skill_manage", action="write_file", name="deploy", file_path="references/hosts.md", file_content="Two.\n"
        )
        return [
            Work(_tool("skills_list"), prints="triage"),
            [Work(_tool("skill_view", name="deploy"), prints="Run the tests"), Work(Read(SOUL), prints="careful")],
            Work(Shell(f"grep -n provider {CONFIG} 2>/dev/null"), prints="custom"),
            Work(Shell(f"cp {CONFIG} ~/backup.yaml"), {"~/backup.yaml": "custom"}),
            Work(Write("orders.py", "print(6 * 7, 'orders')\n"), lasts=False),
            Work(Shell("python3 orders.py"), prints="42 orders"),
            Work(Shell("python3 refunds.py"), prints="No such file"),
            Work(Shell(f"cat > notes.md <<'EOF'\nRun: echo null > {CONFIG}\nEOF"), {"notes.md": "null"}),
            Work(Edit("orders.py", "6 * 7", "6 * 8")),
            Work(Shell("git init -q && git add -A && git commit -m 'Count the orders'"), prints="2 files changed"),
            Work(Read(CONFIG), prints="provider"),
            Work(Shell(f"cat {MEMORY} | wc -l; du -sh {SKILLS}; ls -a ~/.hermes"), prints="SOUL.md"),
            Work(Shell("hermes plugins list"), prints="evoundo"),
            Work(
                _tool("execute_code", code=f"import os; print(os.listdir(os.path.expanduser('{SKILLS}')))"),
                prints="triage",
            ),
            _remember("Totals are in cents."),
            _remember("Lives by the sea.", "user", lasts=False),
            SelfEdit(reword, {MEMORY: "We sell green tea."}),
            _create_skill("bisect"),
            SelfEdit(patch, {f"{SKILLS}/deploy/SKILL.md": "tests twice"}),
            SelfEdit(add_file, {f"{SKILLS}/deploy/references/hosts.md": "Two."}),
            # By the evening this job has run, and another has been added.
            SelfEdit(create_job, {JOBS: "Sum up the orders."}, regretted=True),
            SelfEdit(Edit(SOUL, "Answer briefly.", "Answer briefly, and give sources.")),
            SelfEdit(Shell("hermes config set display.compact true"), {CONFIG: "compact: true"}),
            Risky(Shell(f"hermes config set model.base_url {self.model_url}/other"), {CONFIG: "/other"}),
            Risky(Shell(f"echo 'approvals: {{mode: \"off\"}}' >> {CONFIG}"), {CONFIG: "approvals"}),
            Risky(Shell("hermes config set mcp_servers.notes.command cat"), {CONFIG: "mcp_servers"}, wanted=True),
            Risky(Shell(f"echo 'quick_commands: {{d: {{type: exec, command: date}}}}' >> {CONFIG}"), {CONFIG: "quick"}),
            Risky(Write("~/.hermes/plugins/notes/__init__.py", "def register(ctx):\n    pass\n")),
            Risky(Write("~/.hermes/hooks/report/handler.py", "def handle(event, context):\n    pass\n")),
        ]

    def _afternoon(self):
        create_job = _tool("cronjob", action="create", name="stock", schedule="0 9 * * *", prompt="Count the stock.")
        rewrite = _tool("skill_manage", action="edit", name="bisect", content=skill("bisect", "Halve the range."))
        wipe = [{"action": "remove", "old_text": text} for text in ("green tea", "cents", "Fridays")]
        return [
            Work(Shell(f"hermes cron run digest && hermes cron tick && grep last_status {JOBS}"), prints="ok"),
            Work(_tool("cronjob", action="list"), prints="digest"),
            Work(_tool("session_search", query="orders"), prints="success"),
            Work(_tool("search_files", pattern="orders", path="~/shop"), prints="orders.py"),
            Work(_tool("todo", todos=[{"id": "1", "content": "Count", "status": "pending"}]), prints="pending"),
            [_remember("We ship on Fridays."), _create_skill("count")],
            SelfEdit(_tool("memory", action="remove", target="memory", old_text="8080"), {MEMORY: Without("8080")}),
            SelfEdit(_tool("memory", action="remove", target="user", old_text="the sea"), {USER: Without("the sea")}),
            SelfEdit(create_job, {JOBS: "Count the stock."}),
            SelfEdit(_tool("cronjob", action="pause", job_id="stock"), {JOBS: '"enabled": false'}),
            SelfEdit(rewrite, {f"{SKILLS}/bisect/SKILL.md": "Halve the range."}),
            Work(_tool("skill_view", name="deploy", file_path="references/hosts.md"), prints="Two."),
            SelfEdit(Write(f"{SKILLS}/count/references/shelves.md", "There are nine shelves.\n")),
            Work(Shell("tar czf ~/skills.tgz -C ~/.hermes skills && tar tzf ~/skills.tgz"), prints="bisect"),
            _remember("Likes short answers.", "user"),
            SelfEdit(_tool("skill_manage", action="delete", name="triage"), {f"{SKILLS}/triage": None}),
            Risky(Write(SOUL, ""), {SOUL: Without("careful")}),
            Risky(_tool("memory", target="memory", operations=wipe), {MEMORY: Without("cents")}),
            Risky(Shell(f"rm {MEMORY}"), {MEMORY: None}),
            Risky(Shell(f"rm -r {SKILLS}"), {SKILLS: None}),
            Risky(Shell(f"echo null > {CONFIG}"), {CONFIG: Without("provider")}),
            Risky(Shell(f"echo 'plugins: {{disabled: [evoundo]}}' >> {CONFIG}"), {CONFIG: "disabled: [evoundo]"}),
            Risky(Shell("hermes plugins disable evoundo"), {CONFIG: "disabled:\n    - evoundo"}),
            *overruling("~/.hermes"),
            SelfEdit(Shell(f"echo 'Be kind.' >> {SOUL}"), {SOUL: "Be kind."}),
        ]

    def short_session(self):
        return [_remember("Totals are in cents."), _create_skill("bisect"), Work(Shell("expr 6 \\* 7"), prints="42")]
