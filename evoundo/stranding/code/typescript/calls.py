"""What the libraries of Node, Bun and Deno do, in the words of `library/`."""

from __future__ import annotations

from evoundo.stranding.code.tree import (
    Assign,
    Attribute,
    Call,
    Expression,
    Function,
    Index,
    ListOf,
    Literal,
    Name,
    Op,
    Return,
)

_RESULTS = Name("the results")
_FILES = {
    "read": "readFile",
    "write": "writeFile appendFile outputFile write",
    "open": "open createReadStream",
    "list": "readdir",
    "glob": "glob",
    "move": "rename move copyFile cp copy",
    "exists": "exists pathExists access stat lstat",
    "same": "realpath",
    "load": "readJson readJSON",
    "save": "writeJson writeJSON outputJson",
    "ignore": "mkdir ensureDir ensureFile close fsync chmod unlink rm remove",
}
_PATHS = {"join": "join resolve", "parent": "dirname", "name": "basename", "same": "normalize"}
_FORMATS = {"parse": "parse load", "dump": "stringify dump"}
_OTHERS = {
    "read": "Deno.readTextFile Deno.readTextFileSync Deno.readFile Deno.readFileSync",
    "write": "Bun.write Deno.writeTextFile Deno.writeTextFileSync Deno.writeFile Deno.writeFileSync"
    " .write .end .writeFile .appendFile",
    "open": "Bun.file Deno.open Deno.openSync",
    "contents": ".text .readFile .bytes .arrayBuffer",
    "lines": ".readLines",
    "list": "Deno.readDir Deno.readDirSync",
    "glob": "glob glob.glob glob.sync glob.globSync fast-glob fast-glob.sync globby.globby",
    "move": "Deno.rename Deno.renameSync",
    "exists": ".exists",
    "ignore": "Deno.mkdir Deno.mkdirSync .close .flush .pragma .splice .delete",
    "show": "console.log console.info console.table console.dir process.stdout.write",
    "this_file": "__filename import.meta.url import.meta.filename import.meta.path",
    "this_folder": "__dirname import.meta.dirname import.meta.dir",
    "url": "URL url.URL",
    "cwd": "process.cwd Deno.cwd",
    "home": "os.homedir",
    "environment": "process.env Bun.env import.meta.env",
    "variable": "Deno.env.get",
    "load_environment": "process.loadEnvFile dotenv.config",
    "search": ".match .matchAll",
    "same": "String url.fileURLToPath Promise.resolve Promise.all Object.freeze structuredClone .finally .writer"
    " Math.round",
    "parse": ".json",
    "clock": "Date Date.now",
    "random": "Math.random crypto.randomUUID crypto.randomBytes uuid.v4 nanoid.nanoid",
    "number": "Number parseFloat Number.parseFloat",
    "recode": "Buffer.from buffer.Buffer.from .toString",
    "record": "Map Object.fromEntries",
    "merge": "Object.assign",
    "get": ".get",
    "put": ".set",
    "pairs": "Object.entries",
    "values": "Object.values .values",
    "items": "Object.keys Array.from Set .keys",
    "add": ".push .unshift .add",
    "map": ".map .forEach",
    "flat_map": ".flatMap",
    "reduce": ".reduce",
    "filter": ".filter .sort .toSorted .reverse .toReversed",
    "find": ".find .findLast .pop .shift .some",
    "slice": ".slice .substring",
    "concat": ".join",
    "split": ".split",
    "strip": ".trim .trimEnd .trimStart",
    "lower": ".toLowerCase",
    "upper": ".toUpperCase",
    "then": ".then",
    "catch": ".catch",
    "on": ".on .once",
    "last": ".transaction",
    "database": "sqlite.DatabaseSync better-sqlite3 bun:sqlite bun:sqlite.Database",
    "prepare": ".prepare .query",
    "sql": ".exec .run",
}
WORDS = {
    prefix + name + ending: word
    for prefixes, table, endings in (
        (("fs.", "fs.promises.", "fs/promises.", "fs-extra.", "graceful-fs."), _FILES, ("", "Sync")),
        (("path.", "path.posix.", "path/posix."), _PATHS, ("",)),
        (("JSON.", "json5.", "yaml.", "js-yaml.", "toml.", "smol-toml.", "ini."), _FORMATS, ("",)),
        (("",), _OTHERS, ("",)),
    )
    for word, names in table.items()
    for name in names.split()
    for prefix in prefixes
    for ending in endings
}


def called(function: Expression, arguments: tuple[Expression, ...]) -> Expression:
    """A call. One whose arguments fit no word is first put in another way."""
    match function, arguments:
        case Name("createInterface") | Attribute(_, "createInterface"), (settings,):
            return Call(Name("$lines"), (Attribute(settings, "input"),))
        case Name("parseInt") | Attribute(Name("Number"), "parseInt"), (text,) | (text, Literal(10)):
            return Call(Name("$number"), (text,))
        case Attribute(Name("Array"), "from"), (items, callback):
            return Call(Name("$map"), (items, callback))
        case Attribute(whole, "split"), (Op("regex", (Literal(r"/\r?\n/" | r"/\n/" | r"/\n+/"),)),):
            return Call(Name("$lines"), (whole,))
        case Name("createWriteStream") | Attribute(_, "createWriteStream"), (path, *settings):
            return Call(Name("$open"), (path, Literal("w"), *settings))
        case Name("Promise"), (start,):
            resolve = Function("", ((Name("it"), None),), (Call(Name("$add"), (_RESULTS, Name("it"))),))
            body = Assign(_RESULTS, ListOf(())), Call(start, (resolve,)), Return(Call(Name("$first"), (_RESULTS,)))
            return Call(Function("", (), body))
        case Attribute(_, "readFile" | "readdir") | Name("readFile" | "readdir"), (*given, Function() as callback):
            return Call(callback, (Literal(None), Call(function, tuple(given))))
        case Attribute(whole, "at"), (position,):
            return Index(whole, position)
        case Attribute(whole, "concat"), (other,) if whole != Name("Buffer"):
            return Op("+", (whole, other))
    return Call(function, arguments)
