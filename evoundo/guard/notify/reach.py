"""Whether a command that runs unconfined names a file that the agent can change.

It reads the owner's own command, so it looks for slips and not for disguises. What a program opens once it runs is
beyond it.
"""

from __future__ import annotations

import os
import re
import shlex
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from glob import iglob
from itertools import islice, pairwise

# Where a shell, a loader or an interpreter looks for code.
_SEARCHED = re.compile(
    r"(CD|PYTHON|NODE_|CLASS|GEM_|LUA_C?|LD_LIBRARY_|DYLD_\w+_)?PATH|PYTHON(HOME|USERBASE|PYCACHEPREFIX)|(BASH_)?ENV"
    r"|LD_PRELOAD|DYLD_INSERT_LIBRARIES|PERL5?LIB|RUBYLIB|ZDOTDIR|VIRTUAL_ENV|CURL_HOME"
)
_VARIABLE = re.compile(r"\$(\w+)|\$\{(\w+)(?::?[-=]([^}]*))?\}")
_MOST_LINKS, _MOST_MATCHES = 40, 1000


def expanded(text: str, environment: Mapping[str, str]) -> str:
    """As a shell would: a variable that is not set is its default, or nothing."""
    return _VARIABLE.sub(lambda found: environment.get(found[1] or found[2]) or found[3] or "", text)


def variables_in(text: str) -> list[str]:
    return [found[1] or found[2] for found in _VARIABLE.finditer(text)]


def unset_in(text: str, environment: Mapping[str, str]) -> list[str]:
    names = (found[1] or found[2] for found in _VARIABLE.finditer(text) if found[3] is None)
    return [name for name in names if not environment.get(name)]


class AgentReach:
    def __init__(self, places: Sequence[str]) -> None:
        """`places` are the full paths of all that the agent can change. The harness is the first."""
        self._places = [os.path.realpath(place) for place in places]

    def leads_in(self, path: str) -> bool:
        """Also if it only passes through: a link there can be made to lead anywhere."""
        at, names, links = "/", path.split("/"), 0
        while names and links < _MOST_LINKS:
            at = os.path.normpath(os.path.join(at, names.pop(0)))
            if any(self._holds(place, os.path.dirname(at)) for place in self._places):
                return True
            with suppress(OSError, ValueError):
                target, at, links = os.readlink(at), os.path.dirname(at), links + 1
                at, names = "/" if target.startswith("/") else at, [*target.split("/"), *names]
        return any(self._holds(place, at) for place in self._places)

    def cleaned(self, environment: Mapping[str, str]) -> dict[str, str]:
        """Without the agent's folders where code is looked for. Refusing would let it silence the notifier."""
        clean = {name: value for name, value in environment.items() if name not in ("PWD", "OLDPWD")}
        for name in [*filter(_SEARCHED.fullmatch, clean)]:
            if kept := [one for one in clean.pop(name).split(":") if one.startswith("/") and not self.leads_in(one)]:
                clean[name] = ":".join(kept)
        if self.named_by(clean.get("NODE_OPTIONS", ""), clean):
            del clean["NODE_OPTIONS"]
        return {"PATH": os.defpath} | clean

    def named_by(self, command: str, environment: Mapping[str, str], folder: str = "/") -> str | None:
        """The first path within the agent's reach that the command names, if it starts in `folder`."""
        variables, folders = dict(environment), [folder]
        words = [*_words(command, variables)]
        for index, (before, word) in enumerate(pairwise(["", *words])):
            if before == "-C" and os.path.basename(words[index - 2]) == "evoundo":
                continue  # the guard runs nothing from the harness
            for path in _paths(word, folders, variables, is_module=before == "-m"):
                if found := next(filter(self.leads_in, [path, *_interpreter(path, variables)]), None):
                    return found
                folders += [path] * (before in ("cd", "pushd", "-C"))
        return None

    def left_behind(self, command: str, environment: Mapping[str, str]) -> str | None:
        """A file in reach that the command seems to mean and will not find: it starts elsewhere, with a clean PATH."""
        clean, root = self.cleaned(environment), self._places[0]
        for before, word in pairwise(["", *_words(command, dict(environment))]):
            if word.startswith(("/", "~")) or shutil.which(word, path=clean["PATH"]):
                continue
            folders = [root] * ("/" in word or "." in word) + environment.get("PATH", "").split(":")
            paths = [os.path.join(root, folder, word) for folder in folders]
            for folder in environment.get("PYTHONPATH", "").split(":") if before == "-m" else ():
                paths += [os.path.join(root, folder, word.replace(".", "/") + end) for end in (".py", "/__main__.py")]
            if found := next((path for path in paths if os.path.isfile(path) and self.leads_in(path)), None):
                return os.path.normpath(found)
        return None

    @staticmethod
    def _holds(place: str, path: str) -> bool:
        if f"{path}/".startswith(f"{place.rstrip('/')}/"):
            return True
        with suppress(OSError, ValueError):  # a file system that ignores case has more spellings
            return os.path.samefile(place, path)
        return False


def _words(text: str, variables: dict[str, str], depth: int = 0) -> Iterator[str]:
    """Each word, and the words in it: it may be a script in quotes, or `--file=PATH`. Assignments go to `variables`."""
    lexer = shlex.shlex(text, posix=True, punctuation_chars="();<>|&`")
    lexer.whitespace_split, lexer.commenters = True, ""
    try:
        words = [*lexer]
    except ValueError:  # an apostrophe in prose
        words = re.split(r"""[\s'"]+""", text)
    for written in filter(None, words):
        yield (word := expanded(written, variables))
        if assigned := re.fullmatch(r"(\w+)=(.*)", word):
            variables[assigned[1]] = _from_home(assigned[2], variables)
        if depth < 4 and re.search(r"""[\s'"();<>|&`]""", word.strip("();<>|&`")):
            yield from _words(word, variables, depth + 1)
        yield from (part for part in re.split(r"^-\w(?=[/~])|[=:,@{}]", word) if part and part != word)


def _from_home(word: str, variables: Mapping[str, str]) -> str:
    is_own = (word == "~" or word.startswith("~/")) and "HOME" in variables
    return variables["HOME"] + word[1:] if is_own else os.path.expanduser(word)


def _paths(word: str, folders: Sequence[str], variables: Mapping[str, str], *, is_module: bool) -> list[str]:
    word = _from_home(word.replace(".", "/") if is_module else word, variables)
    paths = [os.path.join(folder, word) for folder in folders]
    if "/" not in word and not is_module:  # most such words are no path, and `app` may be the name of the harness
        program = shutil.which(word, path=variables.get("PATH"))
        is_place = len(folders) > 1 or word == ".."
        paths = [path for path in paths if is_place or os.path.isfile(path)] + [program] * bool(program)  # type: ignore[list-item]
    matches = (islice(iglob(path), _MOST_MATCHES) for path in paths if re.search(r"[*?[]", path))
    return [*paths, *(path for found in matches for path in found)]


def _interpreter(path: str, variables: Mapping[str, str]) -> list[str]:
    """What a script's first line names."""
    with suppress(OSError, ValueError):
        if os.path.isfile(path) and os.access(path, os.X_OK):
            with open(path, "rb") as file:
                line = os.fsdecode(file.readline(500))
            words = line[2:].split() if line.startswith("#!") else []
            return [found for word in words for found in _paths(word, ["/"], variables, is_module=False)]
    return []
