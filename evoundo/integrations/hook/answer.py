"""Answers one hook event. The guard is imported only once a call is known to concern the harness."""

from __future__ import annotations

import os
import shlex
import time
from typing import TYPE_CHECKING, Any

from evoundo.guard.spelling import real_path
from evoundo.guard.wiped import is_wiped
from evoundo.integrations import baseline, calls, shell
from evoundo.integrations.calls import OpenCall
from evoundo.integrations.hook import git_setup, switches
from evoundo.integrations.hook.agents import AFTER, BEFORE, CONFIG_CHANGE, FAILURE, QUESTION, STOP, HookedAgent
from evoundo.integrations.hook.events import HookEvent, find_root, other_worktree, read_event

if TYPE_CHECKING:
    from evoundo.integrations.tool_calls import ToolCallGuard
    from evoundo.model.verdict import Verdict

Answer = dict[str, Any] | None

_YIELDS_AFTER = 10  # seconds after which Codex goes on while a command still runs


def answer(agent: HookedAgent, folder: str | None, data: bytes) -> Answer:
    """What to print for the event. None leaves the call to the agent's own permissions, which "allow" would skip."""
    event = read_event(agent, data)
    if event.tool in agent.passive_tools or event.fields.get("tool_target_is_remote"):
        return None
    if root := find_root(agent, folder, event):
        return None if baseline.is_wrapped() else _Hook(agent, root, event).answer()
    if event.name != BEFORE or baseline.is_wrapped():
        return None
    way_on = f"Run `evoundo init` and `evoundo hook {agent.name} --install` in the folder to guard."
    return {"systemMessage": f"EvoUndo judges no call: {folder or event.cwd} is not guarded. {way_on}"}


class _Hook:
    def __init__(self, agent: HookedAgent, root: str, event: HookEvent) -> None:
        self._agent, self._root, self._event = agent, root, event
        subject = event.command or ", ".join(baseline.relative(root, path) or path for path in event.targets)
        note = f"{agent.name} {event.tool}: {subject}".rstrip(": ")
        session, subagent = event.text("session_id") or None, event.text("agent_id")
        self._call = OpenCall(
            event.key, agent.name, session, note, event.command, event.cwd, subagent, event.text("turn_id")
        )
        self._is_edit = event.tool in agent.edit_tools
        self._is_inert = event.tool == "Bash" and shell.writes_nothing(event.command)
        self._told: list[str] = []

    def answer(self) -> Answer:
        name, output = self._event.name, None
        if not os.path.lexists(f"{self._root}/{baseline.STORE}/HEAD") and is_wiped(self._root):
            self._guard(self._call)  # opening the harness brings the store back
            self._told.append(
                "EvoUndo's store was gone, and has been brought back from its mirror. "
                f"`evoundo -C {shlex.quote(self._root)} restore` brings back the files that went with it."
            )
        if name == CONFIG_CHANGE:
            return self._on_config_change()
        if name == QUESTION:
            self._note_offers()
        if name in (AFTER, FAILURE):
            self._after()
        if name in (BEFORE, AFTER, FAILURE, STOP):
            self._look_after_background()
        if name == BEFORE:
            self._warn_of_worktree()
            output = self._before()
        if not (text := "\n\n".join(dict.fromkeys(self._told))):
            return output and {"hookSpecificOutput": {"hookEventName": name, **output}}
        if name == STOP:
            return {"systemMessage": text}
        output = output or {"additionalContext": text}
        return {"systemMessage": text, "hookSpecificOutput": {"hookEventName": name, **output}}

    def _before(self) -> Answer:
        root, event = self._root, self._event
        if self._is_inert:
            return None
        closed = (baseline.why_closed(root, target) for target in event.targets)
        if reason := next(filter(None, closed), None) or shell.why_refused(event.command, event.cwd, root):
            return _decision("deny", reason)
        if root == real_path(self._agent.home()) and shell.moves(event.command, event.cwd, root):
            return _decision("deny", f"Moving {root} would switch EvoUndo off, so only a person may do it.")
        if parent := calls.find(root, event.parent_key):  # Codex applies a shell's patch itself, and never ends that
            parent.end(root)
        if self._is_edit:
            return self._before_edit()
        if "git" in event.command:
            switches.keep_hook_out_of_git(self._agent, root)
        files = self._agent.settings_files(root, event.project)
        settings = switches.read_all(file for file in files if not self._agent.is_left_to_home(root, file))
        self._begin(self._call._replace(settings=settings, git=git_setup.read_setup(root)), self._fresh_baseline())
        return None

    def _before_edit(self) -> Answer:
        root, event = self._root, self._event
        known = baseline.load(root)
        if not known or known.stamps.get(baseline.POLICY_FILE) != baseline.changed_at(root, baseline.POLICY_FILE):
            known = self._fresh_baseline()
        paths = {target: known.state_path(root, target) for target in event.targets}
        inside = {target: path for target, path in paths.items() if path and not known.leaves_out(root, path)}
        # One that is not there yet has no spelling of its own, and the folder may ignore case.
        files = {file.lower() for file in self._agent.settings_files(root, event.project)}
        settings = [target for target in paths if real_path(target).lower() in files]
        if not (inside or settings):
            if any(paths.values()):
                self._begin(self._call._replace(edits={}), known)
            return None
        from evoundo.integrations.hook import asking
        from evoundo.integrations.hook.edits import EditDoesNotFit, contents_after

        guard = self._guard(self._call)
        try:
            new = contents_after(event)
        except EditDoesNotFit as misfit:
            if settings or any(map(guard.is_guarded, inside.values())):
                return _decision("deny", f"EvoUndo cannot tell what this edit would write: {misfit}")
            self._begin(self._call._replace(edits={path: [None, None] for path in inside.values()}), guard.look())
            return None
        for target in settings:
            if reason := switches.why_refused(target, new[target]):
                return _decision("deny", reason)
        asks = asking.can_ask(self._agent, event)
        call, verdict = guard.judge_before({path: new[target] for target, path in inside.items()}, asks=asks)
        self._told += guard.from_git_since(known.entry)
        if verdict and not call.verdict:
            return self._refuse(verdict)
        is_asked = verdict is not None and verdict.decision == "held"
        if verdict and is_asked and asking.hides_reason(event) and not calls.find(root, event.repeat_key):
            return self._announce(verdict, known)
        self._begin(call, baseline.load(root) or guard.look())
        return self._ask(verdict) if verdict and is_asked else None

    def _refuse(self, verdict: Verdict) -> Answer:
        if verdict.decision == "held":
            review = f"evoundo -C {shlex.quote(self._root)} review"
            self._told.append(
                f"EvoUndo holds change {verdict.id} until you answer it: `{review}`.\n{_reasons(verdict)}"
            )
        return _decision("deny", verdict.explain())

    def _announce(self, verdict: Verdict, known: baseline.Baseline) -> Answer:
        """Stops the edit once, so that the reasons stand on the screen when the question comes."""
        self._begin(self._call._replace(key=self._event.repeat_key, edits={}), known)
        self._told.append(f"EvoUndo is about to ask you to review an edit, which can be undone.\n{_reasons(verdict)}")
        return _decision(
            "deny",
            "EvoUndo has shown the user why this edit needs their review. Repeat it unchanged, and they are asked.",
        )

    def _ask(self, verdict: Verdict) -> Answer:
        question = f"EvoUndo asks you to review this edit, which can be undone.\n{_reasons(verdict)}"
        if not calls.find(self._root, self._event.repeat_key):
            self._told.append(question)
        return _decision("ask", question)

    def _after(self) -> None:
        root, event = self._root, self._event
        if not (call := calls.find(root, event.key)):
            known = baseline.load(root)
            paths = [path for target in event.targets if known and (path := known.state_path(root, target))]
            if self._is_inert or (self._is_edit and not paths):
                return
            call = self._call._replace(edits={path: [None, None] for path in paths} if self._is_edit else None)
        try:
            if call.edits != {}:
                self._judge(call, started=event.started, failed=event.name == FAILURE)
            self._told += switches.restore(root, self._untracked(call.settings or {}))
            self._restore_git(call)
        finally:
            call.end(root)
        response = event.fields.get("tool_response")
        is_moved_away = isinstance(response, dict) and response.get("backgroundTaskId")
        is_all_left = is_moved_away or event.given.get("run_in_background")
        jobs = call.command if is_all_left else shell.jobs_of(call.command)
        if call.began and (is_all_left or jobs) and (known := baseline.load(root)):
            call._replace(is_background=True, command=jobs, seen=known.entry).save(root)

    def _restore_git(self, call: OpenCall) -> None:
        told = list(git_setup.restore(self._root, call.git or {}, self._event.started))
        self._told += told
        for other in calls.open_calls(self._root) if told else ():  # one that began meanwhile would put it back
            other._replace(git=other.git and git_setup.read_setup(self._root)).save(self._root)

    def _look_after_background(self) -> None:
        """A command that goes on has no end that a hook sees, so each later event of its session stands for one."""
        root, event = self._root, self._event
        for call in calls.open_calls(root):
            if (call.actor, call.session) != (self._call.actor, self._call.session):
                continue
            if call.is_recent and (call.is_background or self._is_left_running(call)):
                going_on = call._replace(is_background=True, policy=None, ignore=(), entry=call.seen or call.entry)
                if self._judge(going_on) and (known := baseline.load(root)) and calls.find(root, call.key):
                    call._replace(seen=known.entry).save(root)
            is_running = (call.is_background or call.subagent) and event.fields.get("background_tasks")
            if event.name == STOP and not is_running:
                call.end(root)

    def _is_left_running(self, call: OpenCall) -> bool:
        """Codex reports the end of a slow command only if the model waits for it."""
        is_overdue = self._event.name == STOP or call.began < time.time() - _YIELDS_AFTER
        return not self._agent.reports_every_end and bool(call.command) and call.turn == self._call.turn and is_overdue

    def _warn_of_worktree(self) -> None:
        """A repository's hook runs in all of its worktrees, and only those inside it are in the harness."""
        top = other_worktree(self._root, self._event.cwd)
        if top and not calls.find(self._root, key := self._event.key_for(top)):
            self._call._replace(key=key, session=None, command="", edits={}).save(self._root)
            way_on = f"To guard it too, run `evoundo init` and `evoundo hook {self._agent.name} --install` there."
            self._told.append(f"EvoUndo guards {self._root}, and not its worktree {top}. {way_on}")

    def _note_offers(self) -> None:
        """The event does not say which call it is about."""
        for call in calls.open_calls(self._root):
            if call.session == self._call.session and not call.is_background:
                call._replace(offered=[*call.offered, *self._event.offered]).save(self._root)

    def _on_config_change(self) -> Answer:
        """Claude Code loads changed settings at once. A command that drops the hook must not escape its own end."""
        file = real_path(self._event.text("file_path"))
        for call in calls.open_calls(self._root):
            if call.session == self._call.session and switches.is_switched_off(file, call.settings or {}):
                return {"decision": "block", "reason": f"{file} changed during a call, and would switch EvoUndo off."}
        return None

    def _judge(self, call: OpenCall, *, started: float = 0, failed: bool = False) -> bool:
        known = baseline.current(self._root, "" if call.is_background else call.command)
        if known and (not call.began or call.entry == known.entry):
            return False
        guard = self._guard(call)
        self._told += [*guard.judge_after(started=started, failed=failed), *guard.notices]
        return True

    def _untracked(self, settings: dict[str, str | None]) -> dict[str, str | None]:
        """Those that have changed and that no scan sees. In the others, what is left is a person's or git's."""
        changed = [file for file, text in switches.read_all(settings).items() if text != settings[file]]
        known = baseline.load(self._root) if changed else None
        paths = {file: known and known.state_path(self._root, file) for file in changed}
        return {
            file: settings[file] for file, path in paths.items() if not (path and self._guard(self._call).tracks(path))
        }

    def _fresh_baseline(self) -> baseline.Baseline:
        known = baseline.load(self._root)
        if known and known.holds(self._root, self._call.command):
            return known
        fresh = (guard := self._guard(self._call)).look()
        self._told += guard.from_git_since(known.entry) if known else []
        return fresh

    def _begin(self, call: OpenCall, known: baseline.Baseline) -> None:
        if not self._event.fields.get("review_only"):  # Codex only asks what the answer would be
            call.begin(self._root, known)

    def _guard(self, call: OpenCall) -> ToolCallGuard:
        from evoundo.integrations.tool_calls import ToolCallGuard

        files = self._agent.settings_files(self._root, self._event.project)

        def switches_off(file: str, old: bytes | None, new: bytes | None) -> bool:
            return real_path(file) in files and switches.switches_off(file, old, new)

        return ToolCallGuard(self._root, call, switches_off, "evoundo hook")


def _reasons(verdict: Verdict) -> str:
    reasons = [f"- {one.address}: {one.message}" for one in verdict.findings if one.kind == "review"][:10]
    return "\n".join(
        [*reasons, *(f"- {one.message} {one.hint}" for one in verdict.findings if one.kind == "stranding")]
    )


def _decision(decision: str, reason: str) -> Answer:
    return {"permissionDecision": decision, "permissionDecisionReason": reason}
