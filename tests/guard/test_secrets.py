import pytest
from driver import FEW_STATES

import evoundo

OLD, NEW = "q7Vx2mPz9Lk4", "Zr8nB3wYt6Hd"


@pytest.mark.parametrize(
    "name, text",
    [
        ("app/c.yaml", "db:\n  password: {}\n"),
        ("app/c.yaml", "api_key: >-\n  {}\nport: 1\n"),
        ("app/c.yaml", "api_keys:\n- first1Key\n- {}\n"),
        ("app/c.yaml", "env:\n  - name: API_TOKEN\n    value: {}\n"),
        ("app/c.json", '{{"apiKeys": [\n  "{}"\n]}}\n'),
        ("app/c.toml", 'url = "https://maps.example/v1?key={}"\n'),
        ("app/run.sh", "export DB_PASS={}\n"),
    ],
)
@pytest.mark.long
def test_a_secret_is_masked_however_the_file_spells_it(harness, name, text):
    guard = harness.guard({name: text.format(OLD)})
    verdict = guard.propose(after={name: text.format(NEW)})
    harness.write({name: text.format("Third3Value")})
    with pytest.raises(evoundo.Conflict) as raised:
        guard.undo(verdict.id)
    shown = repr([verdict, guard.show(verdict.id), raised.value.args, guard.undo(verdict.id, force=True, dry_run=True)])
    assert not [secret for secret in (OLD, NEW, "Third3Value") if secret in shown]


def test_a_password_of_plain_words_is_masked_in_a_diff(harness):
    guard = harness.guard({"c.yaml": "password: open sesame\nport: 1\n"})
    diff = guard.show(guard.propose(after={"c.yaml": "password: open sesame\nport: 2\n"}).id).diff
    assert "+port: 2" in diff and "open" not in diff and "sesame" not in diff


@pytest.mark.long
def test_a_rotated_secret_stays_masked_in_older_entries(harness):
    guard = harness.guard({})
    early = guard.propose(run=f": {OLD}; echo a > a.md", message=f"try {OLD}").id
    for value in (OLD, NEW):
        harness.write({".env": f"LOGIN={value}\n"})
        guard.log()
    commands = [["log"], ["status"], ["show", early], ["blame", "a.md"], ["gc", "--older-than", "0"], ["log"]]
    for command in commands:
        done = harness.cli(*command)
        assert early in done.stdout and OLD not in done.stdout + done.stderr, command


def test_a_command_cannot_print_an_ignored_token_or_one_from_the_environment(harness, monkeypatch):
    harness.guard({"auth.json": f'{{"access": "{OLD}"}}'}, FEW_STATES + '[harness]\nignore = ["auth.json"]\n')
    monkeypatch.setenv("SERVICE_TOKEN", NEW)
    done = harness.cli("propose", "--", 'cat auth.json; echo "got $SERVICE_TOKEN"; false')
    shown = done.stdout + done.stderr
    assert "access" in shown and OLD not in shown and NEW not in shown


@pytest.mark.parametrize("setting", ["SKILLS=./my_skills/", "PROFILE=my_skills/web_v2"])
def test_an_address_that_a_secret_file_mentions_is_still_traced(harness, setting):
    guard = harness.guard({".env": f"{setting}\n", "my_skills/web_v2.yaml": "x: 1\n"})
    first, second = (guard.propose(after={"my_skills/web_v2.yaml": f"x: {x}\n"}).id for x in (2, 3))
    assert guard.undo(first, cascade=True).undoes == (second, first)


def test_a_folder_that_a_secret_file_names_stays_readable(harness):
    guard = harness.guard({".env": "SKILLS=my_skills\n", "my_skills/a.md": "a\n"})
    assert guard.propose(after={"my_skills/b.md": "b\n"}).effects[0].address == "my_skills/b.md"
