"""An edit that the log gives as the lines that went and the lines that came."""

from __future__ import annotations

from collections.abc import Sequence

from evoundo.audit.readers.foreign.calls import Act, Hunk

_UNSEEN = "[lines that the log does not show, {}]\n"


def edited(content: str, act: Act) -> str | None:
    """What the act makes of this content. None unless that is certain."""
    if not act.exact:
        return None
    if act.rewrite:
        return act.rewrite(content)
    if act.verb == "append":
        return None if act.new is None else content + act.new
    for old, new in act.hunks:
        if not old or not (content.count(old) == 1 or (act.every and old in content)):
            return None
        content = content.replace(old, new)
    return content if act.hunks else None


def excerpt(act: Act) -> tuple[str, str] | None:
    """The changed lines before and after, with a line for each stretch between them. None if they show no way back.

    They show none where no text marks the place, or where the new text may have stood elsewhere already.
    """
    hunks: Sequence[Hunk] = [("", act.new or "")] if act.verb == "append" else act.hunks
    is_marked = (act.verb == "append" and act.new) or all(new.strip() for _, new in hunks)
    if not act.exact or act.every or not hunks or not is_marked:
        return None
    old, new = (
        "".join(_UNSEEN.format(at) + _whole_lines(hunk[side]) for at, hunk in enumerate(hunks, 1)) for side in (0, 1)
    )
    return old, new


def _whole_lines(text: str) -> str:
    return text if text[-1:] in ("", "\n") else f"{text}\n"
