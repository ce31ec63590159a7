"""The tools with which Hermes edits its own memory, skills and scheduled jobs."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Any

from evoundo.audit.readers.foreign.agents.chat import Exchange
from evoundo.audit.readers.foreign.agents.hermes_files import whole
from evoundo.audit.readers.foreign.calls import Act, UnknownCause
from evoundo.audit.readers.foreign.fields import field, objects, strings, text

_BETWEEN_ENTRIES = "\n§\n"
_SNAPSHOT = re.compile(r"(?m)^(MEMORY|USER) .*\[\d+% — ([\d,]+)/[\d,]+ chars\]\n═+\n")
_PROFILE = re.compile(r"Other profiles \(if any\) live under (.+?)/profiles/<|session reads and writes (.+?)/profiles/")
_SKILL_FOLDERS = ("references", "templates", "scripts", "assets")
_JOB_FIELDS = ("name", "prompt", "schedule", "deliver", "repeat", "skills", "model", "provider", "script", "workdir")


class HermesHome:
    """What a session has shown of Hermes's home. `replies` are all its calls, each with its result.

    `jobs` has the ids of those whose prompt, as it once was, is in another session.
    """

    def __init__(self, prompt: str, replies: list[tuple[Exchange, dict[str, Any]]], jobs: set[str]) -> None:
        self._logged_jobs = jobs
        self._skills = dict(_indexed_skills(prompt)) | dict(pair for one in replies for pair in _named_skills(*one))
        homes = [found[1] for path in self._skills.values() if (found := re.match(r"(.*hermes.*?)/skills/", path))]
        stated = _PROFILE.search(prompt)
        self._path = (
            "".join(stated.groups("")).replace("\\", "/") if stated else min(homes, key=len, default="~/.hermes")
        )
        self.parent = self._path.partition("/.hermes")[0].lstrip("~") if "/.hermes" in self._path else ""
        self._memories: dict[str, str] = {}
        self._snapshots = [
            (found[1].lower(), prompt[found.end() :][: int(found[2].replace(",", ""))])
            for found in _SNAPSHOT.finditer(prompt)
        ]
        operations = [step for one, _ in replies if one.name == "skill_manage" for step in _operations(one.arguments)]
        self._written = {(text(step, "name"), text(step, "file_path")) for step in operations}
        self._files: dict[str, list[str]] = {}  # of each skill that was viewed
        self._jobs: dict[str, dict[str, Any]] = {}
        self._shown = list(self._snapshots)

    def saw(self, about: str, shown: str) -> None:
        """A text in the log, with the path or the command that tells what it is of."""
        self._shown += [(about, shown)] if shown else []

    def memory(self, given: dict[str, Any], reply: dict[str, Any]) -> Iterator[Act]:
        """The file is its entries. The system prompt has them as they were, and each result has their length."""
        target = text(given, "target") or "memory"
        path, operations = f"{self._path}/memories/{target.upper()}.md", _operations(given)
        if "current_entries" in reply:
            self._memories[target] = _BETWEEN_ENTRIES.join(strings(reply, "current_entries"))
        is_idle = given.get("action") == "read" or text(reply, "message").startswith("Entry already exists")
        if is_idle or not _took_effect(reply):
            return
        usage = re.search(r"([\d,]+)/", text(reply, "usage"))
        size, entries = int(usage[1].replace(",", "")) if usage else None, strings(reply, "entries")
        listed = _BETWEEN_ENTRIES.join(entries) if "entries" in reply else None
        only_adds = all(step.get("action") == "add" for step in operations)
        added = _with_operations("", operations) if only_adds else None
        earlier = [self._memories.pop(target, None), _BETWEEN_ENTRIES.join(entries[:-1]) if only_adds else None]
        was_shown = all(
            any(about == target and text(step, "old_text").strip() in shown for about, shown in self._shown)
            for step in operations
        )
        self.saw(target, "\n".join([earlier[0] or "", *entries, *(text(step, "content") for step in operations)]))
        for old in [*earlier, *(content for of, content in self._snapshots if of == target), ""]:
            new = None if old is None else _with_operations(old, operations)
            if new is not None and new != old and len(new) == size and listed in (None, new):
                self._memories[target] = new
                yield Act("create" if not old and earlier[0] != "" else "overwrite", path, old=old, new=new, exact=True)
                return
        self._snapshots = [(of, content) for of, content in self._snapshots if of != target]
        if listed is not None and len(listed) == size:
            self._memories[target] = listed
        if only_adds:
            yield Act("append", path, new=added and _BETWEEN_ENTRIES + added, exact=True)
        elif was_shown:  # but the file has changed since, and so that entry may have
            yield Act("edit", path, hunks=tuple((text(step, "old_text"), text(step, "content")) for step in operations))
        else:  # an entry is named by a part of its text, and goes whole
            yield Act("overwrite", path, new=self._memories.get(target), exact=True)

    def skill_view(self, given: dict[str, Any], reply: dict[str, Any]) -> Iterator[Act]:
        name, content = text(given, "name").rpartition("/")[2], text(reply, "content")
        folder, file = self._folder(name), text(given, "file_path") or "SKILL.md"
        if text(reply, "error").startswith(f"File '{file}' not found"):
            yield Act("missing", f"{folder}/{file}")
        if not reply.get("success") or not content or reply.get("is_binary"):
            return
        self.saw(name, content)
        is_own = file != "SKILL.md" or folder not in content.replace("\\", "/")  # Hermes fills in ${HERMES_SKILL_DIR}
        yield Act("read", f"{folder}/{file}", old=content if is_own else None, exact=is_own)
        if "linked_files" not in reply:
            return
        linked = [path.replace("\\", "/") for part in _SKILL_FOLDERS for path in strings(reply, "linked_files", part)]
        self._files[name] = ["SKILL.md", *linked]
        for skill, path in sorted(self._written):
            if skill == name and re.fullmatch(r"references/[^/]+\.md", path) and path not in linked:
                yield Act("missing", f"{folder}/{path}")

    def skill_manage(self, given: dict[str, Any], reply: dict[str, Any]) -> Iterator[Act]:
        for step in _operations(given):
            action, name, content = text(step, "action"), text(step, "name"), whole(step, "content")
            folder = self._folder(name)
            path = f"{folder}/{text(step, 'file_path') or 'SKILL.md'}"
            if action == "create":  # refused if there is a skill of that name
                yield from (Act("missing", f"{folder}/{part}") for part in _SKILL_FOLDERS if reply.get("success"))
                yield Act("create", f"{folder}/SKILL.md", new=content, exact=True)
            elif action == "edit" or (action == "patch" and step.get("content") and not step.get("old_string")):
                yield Act("overwrite", f"{folder}/SKILL.md", new=content, exact=True)
            elif action == "patch":
                # It matches loosely and gives no diff, so the old text counts only if the skill was seen to hold it.
                old, new = text(step, "old_string"), whole(step, "new_string")
                is_literal = new is not None and any(name in about and old in shown for about, shown in self._shown)
                every = step.get("replace_all") is True
                yield Act("edit", path, hunks=((old, new or ""),), exact=is_literal, every=every)
            elif action == "write_file":
                self._files.get(name, []).extend([text(step, "file_path")] * _took_effect(reply))
                yield Act("write", path, new=whole(step, "file_content"), exact=True)
            elif action == "delete" and reply.get("_archived"):
                yield Act("reversible", f"the skill {name}", note=f"Run `hermes curator restore {name}`.")
            elif action == "delete" and name in self._files:  # a view lists only files of the usual kinds
                yield from (Act("delete", f"{folder}/{file}", exact=True) for file in dict.fromkeys(self._files[name]))
                yield from [Act("run", f"any other file of {name}", note=UnknownCause.NO_CONTENT)] * _took_effect(reply)
            elif action in ("delete", "remove_file"):
                self._files.pop(name, None)
                yield Act("delete", folder if action == "delete" else path, exact=True)
            else:
                yield Act("run", "skill_manage", note=UnknownCause.TOOL)
            for key in ("content", "file_content", "new_string") if _took_effect(reply) else ():
                self.saw(name, text(step, key))

    def cronjob(self, given: dict[str, Any], reply: dict[str, Any]) -> Iterator[Act]:
        """A result shows a job's settings, but only the first 100 characters of its prompt."""
        action, job = text(given, "action").strip().lower(), reply.get("job") or reply.get("removed_job")
        id = text(job, "job_id") or text(job, "id") or text(reply, "job_id") or text(given, "job_id")
        before, what = dict(self._jobs.get(id, {})), f"the cron job {text(job, 'name') or id}"
        for shown in [*objects(reply, "jobs"), *filter(None, [field(reply, "job")])]:
            known, start = self._jobs.setdefault(text(shown, "job_id"), {}), text(shown, "prompt_preview")
            prompt = (whole(given, "prompt") or known.get("prompt") or "") if start[100:] else start
            known |= {name: field(shown, name) for name in _JOB_FIELDS} | {"prompt": prompt}
            if not prompt.startswith(start[:100]):
                del known["prompt"]
        changed = _JOB_FIELDS if action == "remove" else [n for n in given if n not in ("action", "job_id", "reason")]
        lacking = [name for name in changed if name not in before]
        is_elsewhere = id in self._logged_jobs or any("jobs.json" in about for about, _ in self._shown)
        opposite = {"create": "remove", "pause": "resume", "resume": "pause"}.get(action)
        if opposite:
            yield Act("reversible", what, exact=True, note=f"Run `hermes cron {opposite} {id}`.")
        elif action not in ("update", "remove"):
            yield from [] if action == "list" else [Act("run", what, note=UnknownCause.PROGRAM)]
        elif not lacking:
            earlier = ", ".join(f"{name} {before[name]!r}" for name in changed if before[name] or action == "update")
            yield Act("reversible", what, exact=True, note=f"Set it again as it was: {earlier}.")
        elif "prompt" in lacking and not is_elsewhere:
            note = "The log does not hold the whole prompt that this job had."
            yield Act("discard", what, f"{self._path}/cron/jobs.json", note=note)
        else:
            yield Act("run", what, note=UnknownCause.NO_CONTENT)

    def _folder(self, skill: str) -> str:
        """Without its category, where the log never shows that."""
        found = self._skills.get(skill, skill)
        return found if re.match(r"/|\w:", found) else f"{self._path}/skills/{found}"


def _took_effect(reply: dict[str, Any]) -> bool:
    return not (reply.get("error") or reply.get("staged") or reply.get("success") is False)


def _operations(given: dict[str, Any]) -> list[dict[str, Any]]:
    return [{"name": given.get("name")} | step for step in objects(given, "operations")] or [given]


def _with_operations(content: str, operations: list[dict[str, Any]]) -> str | None:
    entries = content.split(_BETWEEN_ENTRIES) if content else []
    for step in operations:
        new, part = whole(step, "content", "new_text"), text(step, "old_text").strip()
        places = [at for at, entry in enumerate(entries) if part in entry]
        if step.get("action") == "add" and new:
            entries += [new.strip()] * (new.strip() not in entries)
        elif len(places) == 1 and (new or step.get("action") == "remove"):
            entries[places[0] : places[0] + 1] = [new.strip()] if new and step.get("action") == "replace" else []
        else:
            return None
    return _BETWEEN_ENTRIES.join(entries)


def _indexed_skills(prompt: str) -> Iterator[tuple[str, str]]:
    """The system prompt lists skills by category. One that has none is its own category, or under `general`."""
    index = prompt.partition("<available_skills>")[2].partition("</available_skills>")[0]
    for category, lines in re.findall(r"(?m)^  ([\w./-]+):.*\n((?:    - .*\n)+)", index):
        for name in re.findall(r"(?m)^    - ([\w.-]+)", lines):
            yield name, name if category in (name, "general") else f"{category}/{name}"


def _named_skills(one: Exchange, reply: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """Each skill with its folder, as a result gives that: in full, or from `skills/`."""
    name = text(one.arguments, "name").rpartition("/")[2]
    path = PurePosixPath(
        (text(reply, "skill_dir") or text(reply, "skill_md") or text(reply, "path")).replace("\\", "/")
    )
    if one.name in ("skill_view", "skill_manage") and path.parts:
        folders = [folder for folder in (path, *path.parents) if folder.name == name]
        yield from [(name, str(folder)) for folder in folders or [path.parent] * (path.name == "SKILL.md")][:1]
