"""What the reader says of a script, against what bash does."""

import os
import subprocess

import pytest

from evoundo.audit.readers.foreign.calls import LOOKS
from evoundo.audit.readers.foreign.shell.call import shell_call

FILES = {"a": "one.two\n  x a/b\nx x\n", "b": "bee\n", "d/c": "sea\n"}
EXACT = [
    "cat > n <<'E'\n\n  $x `y` \\\n  E\nEx\nE",
    'x=1; cat <<E >> a\n\t$x ${x}2 \\$x \\n "q" \'r\' \\" c\\\nd\nE',
    "cat <<-E > n; rm b\n\t\tin\n\tE\nrm a",
    "cat > n <<A && cat > m <<\\B\n1\nA\n$2\nB",
    "cat <<'E' 1> n\nx\nE",
    "cat <<'E' | tee n m > /dev/null\nx\nE",
    "echo a  'b  c' \"d\\\"\"e\\ f '' > n; echo -n x >> n; echo >> n # > m",
    "printf '%s=%s\\n' a 1 b > n; printf '100%%\\t\\x41\\n' >> n; printf -- '- %s' >> n",
    "echo x | tee -a a; tee n <<< $'it\\'s\\n'",
    "> a; : > b",
    "ls | sort | uniq\nrm a 2>&1; ls\n\\rm b",
    'D=d; F="$D/c"; mv $F ${D}/e && cp a "$D"/',
    "export D=d; (cd $D; D=x; rm c); echo $D > n",
    "cd d && cd .. && rm a; bash -c 'cd d && rm c'",
    'for f in a d/c; do echo $f >> "$f"; done',
    "for n in {1..2}; do for m in x y; do echo > $n$m; done; done",
    "rm {a,d/c}; cp b{,.bak}; echo {a,b}{1,2} '{a,b}' > n",
    "cd d || exit 1\nrm \\\n  c",
    "test -f a && rm a",
    "[[ \"$a\" == b ]]; : ${u:-'}'} # it's\npushd d; rm c; popd; rm a",
    "cat a > n; env -C d rm c",
    "sed -i 's/x/y/' a; sed -i.bak -e 's|e|\\&|g' -e 's/^b/c/' b",
    "sed -i 's/a\\/b/c/; s/e\\.t/-/; 3d' a",
    "sed -i '/^x/d; s/one.*/1/' a; sed -Ei '$s/e$/+/' b",
    "sed -i '2,$s/x/(y)/g' a",
]
# Their text does not settle what each file ends as.
UNSETTLED = [
    "test -f z && rm a; ls",
    "if test -f z; then rm a; fi",
    "case x in y) rm a;; *) ;; esac",
    "false && cd d; echo x > n",
    "F=a; test -f z && F=b; rm $F",
    "F=a; read F <<< b; rm $F",
    "F=a; for i in $(seq 2); do echo x > $F; F=b; done",
    "F=a; f() { F=b; }; f; rm $F",
    "F=a; F=b true; F=$(echo b); rm $F",
    "F=a; : ${G:=b}; rm $G",
    "F='a b'; rm $F",
    "for f in a b; do continue; rm $f; done",
    "test -f a && exit 0; rm a",
    'save() { echo "$2" > "$1"; }; save n z',
    "rm [ab]",
    "echo * > n",
    "echo $HOME > n",
    'echo "in $HOME" > n',
    "echo PATH=~/bin > n",
    "echo 'a\\nb' > n",
    "echo -e a > n",
    "printf '%5s' a > n",
    "cat > n <<E\n`echo x`\nE",
    "echo x >&2 | tee n",
    "echo x 2> n",
    "{ echo a; echo b; } > n",
    "echo x > z/n 2>/dev/null; true",
    "cp -u a b",
    "sed -i 's/x*/y/' a",
    "sed -i 's/x/&&/' a",
    "sed -i 's/x/y/2' a",
    "sed -i '0,/x/s/x/y/' a",
    "sed -n -i 's/x/y/' a",
    "sed -Ei 's/x+/y/' a",
    "rm a; )",
]


def predicted(script):
    """The files afterwards, or None unless the acts say just what they hold."""
    files = dict(FILES)
    for act in shell_call("id", "line 1", script).acts:
        path, source = os.path.normpath(act.target), os.path.normpath(act.source)
        if act.verb in LOOKS:
            continue
        if not act.exact:
            return None
        if act.verb == "delete":
            del files[path]
        elif act.verb in ("copy", "move"):
            files[path] = files.pop(source) if act.verb == "move" else files[source]
        elif (new := act.rewrite(files[path]) if act.rewrite else act.new) is None:
            return None
        else:
            files[path] = files.get(path, "") + new if act.verb == "append" else new
    return files


@pytest.mark.parametrize("script", EXACT)
def test_exact_acts_leave_the_files_that_bash_leaves(script, tmp_path):
    (tmp_path / "d").mkdir()
    for name, content in FILES.items():
        (tmp_path / name).write_text(content)
    subprocess.run(["bash", "-c", script], cwd=tmp_path, check=True, capture_output=True)
    left = {str(path.relative_to(tmp_path)): path.read_text() for path in tmp_path.rglob("*") if path.is_file()}
    assert predicted(script) == left != FILES


def test_no_act_is_exact_where_the_text_leaves_it_open():
    assert [script for script in UNSETTLED if predicted(script) is not None] == []
