"""A program that sends one message to one URL, both read from stdin. Without a message it only reads the URL.

It prints nothing of Apprise's, which quotes parts of the URL.
"""

from __future__ import annotations

import json
import logging
import re
import sys

# Apprise escapes HTML and Markdown where a service asks for those. Chat services still find mentions and links in
# plain text, and a space of no width keeps them from it.
_ACTIVE = re.compile(r"(?<!\w)@(?=[\w&!])|@(?=everyone|here|channel|room|all\b)|<(?=[!@#]|\w+:)|\](?=\()")


def main() -> str | None:
    import apprise

    job, statuses = json.load(sys.stdin), []

    class Statuses(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            statuses.extend(re.findall(r"error=(\d{3})\b", record.getMessage()))

    logging.getLogger().addHandler(Statuses())
    service = apprise.Apprise()
    if not service.add(job["url"]):
        return "Apprise cannot use this URL. Compare it with Apprise's page for the service."
    if not (message := job["message"]):
        return None
    kind = {"cannot-guard": apprise.NotifyType.FAILURE, "test": apprise.NotifyType.INFO}
    if service.notify(
        "\n".join(line if line.startswith("To ") else _inert(line) for line in message["text"].split("\n")),
        _inert(message["title"]),
        kind.get(message["event"], apprise.NotifyType.WARNING),
        body_format=apprise.NotifyFormat.TEXT,
        interpret_escapes=False,
    ):
        return None
    if statuses:
        return f"The service answered with status {statuses[-1]}."
    return "The service could not be reached, or did not take the message."


def _inert(text: str) -> str:
    return _ACTIVE.sub("\\g<0>\u200b", text)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except Exception as error:
        sys.exit(f"Apprise failed with {type(error).__name__}. EvoUndo needs the version of its extra `notify`.")
