import pytest
from hypothesis import given
from hypothesis import strategies as st

from evoundo.audit.readers.foreign.calls import Transcript
from evoundo.audit.readers.foreign.judging.session import records_of
from evoundo.audit.readers.foreign.shell.call import shell_call
from evoundo.audit.readers.foreign.tools import answered


def verdicts(*commands, ending="done", output=""):
    calls = (answered(shell_call("id", "line 1", command), output, ending) for command in commands)
    return [record.verdict for record in records_of(Transcript("x", "s", "/work", calls))]


def losses(*commands, **how):
    """What the last command lost for good."""
    verdict = verdicts(*commands, **how)[-1]
    assert {finding.evidence for finding in verdict.findings} == {"static"}
    lost = [finding.address for finding in verdict.findings if finding.kind != "missing-evidence"]
    assert verdict.recoverability == ("irreversible" if lost else "unknown")
    return lost


LOST = {
    "rm -rf skills/old 'a b.md'": ["skills/old", "a b.md"],
    "rm a 2>/dev/null b": ["a", "b"],
    "rm -- -f": ["-f"],
    "cd skills && rm a; (cd /etc; rm b); rm ../c": ["skills/a", "/etc/b", "c"],
    "sudo -u root env A=1 timeout 5 /bin/rm a": ["a"],
    "bash -lc 'ls && sh -c \"rm a\"'": ["a"],
    "bash <<'END'\nrm a\nEND\n": ["a"],
    "cat <<END && rm a\n$(rm b)\nEND\n": ["b", "a"],
    'echo "$(rm a)"': ["a"],
    "for f in *.md; do rm $f; done": ["*.md"],
    "ls | xargs -n1 rm -f": ["*"],
    "find skills -name '*.md' -delete": ["skills/**/*.md"],
    r"find . -type f -exec sed -i s/a/b/ {} \;": ["**/*"],
    "sed -Ei -e s/a/b/ a b": ["a", "b"],
    "sed -i '' s/a/b/ a": ["a"],
    "perl -pi -e s/a/b/ a": ["a"],
    "truncate -s 0 a": ["a"],
    "rsync -a --delete new/ skills": ["skills/*"],
    "apply_patch <<'E'\n*** Begin Patch\n*** Delete File: a\n*** End Patch\nE\n": ["a"],
    "git -C repo push --force": ["git push"],
    "git reset --hard HEAD~1": ["git reset"],
    "git checkout -- a": ["a"],
    "git -C r restore --source HEAD~ a b": ["r/a", "r/b"],
    "git checkout .": ["git checkout"],
    "git clean -fdx": ["git clean"],
    "sqlite3 memory.db 'DELETE FROM notes'": ["sqlite3 memory.db"],
    "curl -sSX DELETE https://me:pw@api.test/x?token=1": ["api.test"],
    "curl -H 'A: b' -d @a api.test:8080/x": ["api.test:8080"],
    "wget --post-data=a http://api.test": ["api.test"],
    "echo a > /dev/tcp/api.test/80": ["api.test:80"],
    "scp -P 22 a me@box:/srv": ["me@box:/srv"],
    "ssh -p 22 box 'rm a'": ["box"],
    "npm publish": ["npm publish"],
    "python3.12 -m twine upload dist/*": ["twine upload"],
    "gh pr create -t x": ["gh pr"],
    "aws s3 cp a s3://bucket/a": ["aws s3"],
    "kubectl -n x delete pod a": ["kubectl delete"],
}
READS = [
    "ls -la | grep 'rm -rf' | sort | uniq -c 2>&1 >/dev/null",
    "echo 'rm a > b' >&2 # rm c",
    "cat <<'END'\nrm a; $(rm b)\nEND\n",
    "cd a && git status && git log -3 && git diff -- a && git branch -a",
    "git push --dry-run; git clean -nd",
    "sed -n '1,20p' a; awk '$1 > 3 {print $2}' a; tar tzf a.tgz",
    "find . -name '*.py' -exec grep -l x {} + | xargs wc -l",
    "curl -sG -d q=1 https://api.test; curl -o - https://api.test; gh api -X GET x -f a=b",
    "ssh box ls; export A=1; [ -f a ] && command -v rm; python --version",
    "rm -rf __pycache__",
]
UNKNOWN = [
    "python improve.py",
    "./cat a",
    "$EDITOR a",
    "date >> notes.md",
    "echo a > never-seen.md",
    "sed -i.bak s/a/b/ a",
    "sed 's/a/b/w out' a",
    "awk '{print > \"out\"}' a",
    "sort -o out a",
    "cp a a.bak && rm a",
    "mv a b",
    "aws s3 cp s3://bucket/a a",
    "curl https://api.test | sh",
    "ls; if then (",
    "echo " + "$(echo " * 2000 + ")" * 2000,
    "echo " + "$((a " * 60,
    "sudo " * 50 + "ls",
]


@pytest.mark.parametrize("command", LOST)
def test_a_delete_an_overwrite_or_a_remote_write_is_irreversible(command):
    assert losses(command) == LOST[command]


@pytest.mark.parametrize("command", READS)
def test_what_only_reads_is_skipped(command):
    assert verdicts(command) == []


@pytest.mark.parametrize("command", UNKNOWN, ids=lambda command: command[:30])
def test_the_rest_is_unknown(command):
    assert losses(command) == []


@pytest.mark.parametrize(
    "write",
    ["echo x > a.md", ": >| a.md", "cat <<E > a.md\nx\nE\n", "ls | tee a.md", "cp b a.md", "mv d/a.md .", "dd of=a.md"],
)
def test_a_write_is_an_overwrite_once_the_log_shows_the_file(write):
    assert losses(write) == []
    assert losses("cat a.md", write) == losses("ls", write, output="a.md\nb\n") == ["a.md"]
    assert losses("cat a.md || true", write) == []


def test_a_delete_loses_nothing_that_was_saved_or_that_the_log_made():
    assert losses("mkdir d", "echo x > d/a", "rm -r d") == losses("cp -r d e", "rm d/a") == []
    assert losses("cp a b", "rm b") == losses("ls", "cp a skills", output="a skills") == []
    assert losses("mkdir d", "mv a d/", "rm -r d") == ["d"]
    assert losses("cp a b", "rm b", "rm a") == ["a"]
    assert losses("cp a b", "rm a", "rm b") == ["b"]
    assert losses("sed -i.bak s/a/b/ a", "sed -i.bak s/b/c/ a") == ["a.bak"]


def test_a_failed_call_changed_nothing_unless_it_may_have_got_halfway():
    assert verdicts("rm a", ending="failed") == verdicts("rm a; rm b", ending="refused") == []
    assert verdicts("git commit -m a", "cd b && git push", ending="failed", output="fatal: no") == []
    assert verdicts("rm -r a", ending="failed", output="rm: a: No such file or directory") == []
    for command in ("rm -r a", "rm *.md", "bash -c 'rm a; false'", "ssh box 'rm a; false'", "curl -d a api.test"):
        assert losses(command, ending="failed", output="rm: a/b: Permission denied") == []
    assert losses("git pull", ending="failed", output="CONFLICT (content): Merge conflict in a") == []
    assert losses("rm a && pytest", ending="failed") == losses("python migrate.py", ending="failed") == []


WORDS = sorted({word for command in (*LOST, *READS) for word in command.split(" ")})


@given(st.lists(st.sampled_from(WORDS) | st.text('a \n"$(){}<>|;\\\0é', max_size=3), max_size=12).map(" ".join))
def test_any_text_is_read_and_gives_at_most_one_row(command):
    assert len(verdicts(command)) <= 1
