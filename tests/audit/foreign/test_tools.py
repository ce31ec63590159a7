import pytest

from evoundo.audit.readers.foreign.mcp import mcp_acts
from evoundo.audit.readers.foreign.tools import tool_call

PATCH = "*** Begin Patch\n*** Add File: a\n+$x `y`\n*** End Patch"
MCP = {
    "": """github__get_commit github__issue_read slack__slack_list_channels atlassian__getJiraIssue x__web_search
        x__get_post context7__resolve-library-id playwright__browser_snapshot codex_apps__github_fetch_pr""",
    "run": """x__get_or_create_user x__search_replace x__mark_as_read x__read_and_ack x__rebuild_search_index x__query
        x__set_view memory__create_entities playwright__browser_click notion__API-post-search x__forget
        tmux__send_keys""",
    "remote": "github__create_issue claude_ai_Gmail__send_draft linear__save_issue mail__send x__post_message",
}


def verbs(name, arguments, **more):
    return " ".join(act.verb for act in tool_call("id", "line 1", name, arguments, **more).acts)


@pytest.mark.parametrize("verb", MCP)
def test_an_mcp_tool_is_told_by_an_unmistakable_name(verb):
    assert [name for name in MCP[verb].split() if verbs(f"mcp__{name}", {}) != verb] == []


@pytest.mark.parametrize(
    ("name", "arguments", "expected"),
    [
        ("db__read_query", {"query": "DELETE FROM notes"}, "discard"),
        ("db__read_query", {"query": "-- tidy\nVACUUM"}, "run"),
        ("db__query", {"sql": "SELECT * FROM notes WHERE text = 'delete from x'"}, ""),
        ("db__query", {"sql": "SELECT 1; INSERT INTO notes VALUES (1)"}, "run"),
        ("x__todo_list", {"action": "delete", "id": 3}, "run"),
        ("x__shopping_list", {"operation": "clear"}, "run"),
        ("x__shopping_list", {"add": "milk"}, "run"),
        ("github__issue_read", {"method": "get_comments"}, ""),
        ("c__COMPOSIO_MULTI_EXECUTE_TOOL", {"tools": [{"tool_slug": "GMAIL_FETCH_EMAILS"}, {"tool_slug": "X"}]}, "run"),
        ("c__COMPOSIO_MULTI_EXECUTE_TOOL", {"tools": [{"tool_slug": "GMAIL_FETCH_EMAILS"}]}, ""),
        ("web__fetch", {"method": "delete"}, "run"),
        ("filesystem__write_file", {"path": "a", "content": "x"}, "write"),
        ("filesystem__edit_file", {"path": "a", "edits": [{"oldText": "x", "newText": "y"}]}, "edit"),
        ("filesystem__edit_file", {"path": "a", "dryRun": True}, ""),
        ("filesystem__move_file", {"source": "a", "destination": "b"}, "move"),
        ("desktop-commander__start_process", {"command": "rm a"}, "delete"),
        ("bucket__write_file", {"path": "a", "content": "x"}, "run"),
        ("playwright__browser_take_screenshot", {"filename": "a.png"}, "write"),
    ],
)
def test_an_mcp_tool_is_told_by_its_arguments(name, arguments, expected):
    assert verbs(f"mcp__{name}", arguments) == expected


def test_a_plugins_tool_is_told_as_a_servers_is():
    names = ("meme_search", "pg_query", "deploy", "find . -delete")
    assert [verbs(name, {"sql": "SELECT 1"}) for name in names] == ["", "", "run", "run"]


def test_the_servers_hint_outranks_the_name():
    assert mcp_acts("x", "weather", {}, True) == [] != mcp_acts("x", "get_next_job", {}, False)


@pytest.mark.parametrize(
    "command",
    [["apply_patch", PATCH], ["bash", "-lc", f"apply_patch <<EOF\n{PATCH}\nEOF\n"], f"@'\n{PATCH}\n'@ | apply_patch"],
)
def test_a_patch_through_a_shell_is_titled_by_its_files(command):
    call = tool_call("id", "line 1", "shell", {"command": command})
    assert (call.title, [act.new for act in call.acts]) == ("apply_patch a", ["$x `y`\n"])


def test_what_follows_a_patch_in_a_shell_counts_too():
    assert verbs("shell", {"command": f"apply_patch <<'EOF'\n{PATCH}\nEOF\nrm b"}) == "write delete"


def test_lines_without_context_are_appended():
    assert verbs("apply_patch", "*** Update File: a\n@@\n-x\n+y\n@@ def f\n+z\n") == "edit append"
