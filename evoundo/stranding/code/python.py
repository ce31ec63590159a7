"""Python's syntax as the common tree, and the words for its library."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator

from evoundo.model.state import State, parents
from evoundo.resources.files.formats.python.parsing import parse
from evoundo.stranding.code import tree
from evoundo.stranding.code.tree import Assign, Attribute, Call, Expression, If, Literal, Name, Op, Statement

_WORDS = {
    "open": "open io.open codecs.open gzip.open bz2.open lzma.open aiofiles.open os.fdopen .open",
    "temporary": "tempfile.mkstemp tempfile.NamedTemporaryFile",
    "wrap": "csv.writer csv.DictWriter",
    "table": "csv.reader csv.DictReader",
    "read": ".read_text .read_bytes",
    "contents": ".read .readline",
    "lines": ".readlines .splitlines",
    "write": ".write .write_text .write_bytes .writerow",
    "write_each": ".writelines .writerows",
    "log": "logging.basicConfig logging.FileHandler logging.handlers.RotatingFileHandler"
    " logging.handlers.TimedRotatingFileHandler",
    "load": "numpy.load numpy.loadtxt numpy.fromfile pandas.read_csv pandas.read_json pandas.read_parquet joblib.load",
    "save": "numpy.save numpy.savetxt",
    "store": "shelve.open dbm.open dbm.dumb.open dbm.gnu.open dbm.sqlite3.open tinydb.TinyDB diskcache.Cache"
    " chromadb.PersistentClient lancedb.connect",
    "move": "os.replace os.rename shutil.move shutil.copy shutil.copy2 shutil.copyfile .rename",
    "exists": "os.path.exists os.path.isfile .exists .is_file",
    "is_folder": "os.path.isdir .is_dir",
    "list": "os.listdir",
    "children": "os.scandir .iterdir",
    "glob": "glob.glob glob.iglob .glob",
    "walk": ".rglob",
    "walk_folders": "os.walk .walk",
    "join": "os.path.join pathlib.Path pathlib.PurePath pathlib.PosixPath .joinpath",
    "parent": "os.path.dirname",
    "name": "os.path.basename",
    "split_suffix": "os.path.splitext",
    "with_name": ".with_name",
    "with_suffix": ".with_suffix",
    "this_file": "__file__",
    "cwd": "os.getcwd pathlib.Path.cwd",
    "home": "pathlib.Path.home",
    "environment": "os.environ",
    "variable": "os.getenv",
    "load_environment": "dotenv.load_dotenv dotenv.dotenv_values",
    "search": "re.search re.findall re.finditer .search .findall .finditer",
    "group": ".group",
    "ini": "configparser.ConfigParser configparser.RawConfigParser",
    "option": ".add_argument",
    "arguments": ".parse_args",
    "default": "dataclasses.field pydantic.Field",
    "parse": "json.load json.loads orjson.loads ujson.loads json5.load json5.loads yaml.safe_load yaml.load"
    " tomllib.load tomllib.loads tomli.load tomli.loads toml.loads pickle.load pickle.loads marshal.loads",
    "dump": "json.dump json.dumps orjson.dumps ujson.dumps yaml.dump yaml.safe_dump pickle.dump pickle.dumps"
    " marshal.dumps psycopg.types.json.Json psycopg.types.json.Jsonb psycopg2.extras.Json",
    "same": "str round os.fspath os.path.abspath os.path.realpath os.path.normpath os.path.expanduser copy.copy"
    " copy.deepcopy contextlib.closing asyncio.run dataclasses.asdict vars .resolve .absolute .expanduser .as_posix"
    " .cursor .copy .tolist ._asdict .model_dump",
    "ignore": "os.makedirs os.mkdir os.remove os.chmod os.path.getsize os.path.getmtime"
    " os.path.islink os.unlink isinstance"
    " argparse.ArgumentParser sys.path.insert sys.path.append .mkdir .touch .unlink .chmod .stat .close .flush"
    " .commit .seek .add_parser",
    "show": "print sys.stdout.write sys.stderr.write",
    "random": "uuid.uuid4 random.random random.randint random.uniform random.gauss secrets.token_hex os.urandom",
    "seed": "random.seed",
    "shuffle": "random.shuffle .shuffle",
    "count": "len",
    "number": "int float",
    "attribute": "getattr",
    "import": "importlib.import_module",
    "get": ".get",
    "get_number": ".getint .getfloat",
    "get_boolean": ".getboolean",
    "set_default": ".setdefault",
    "record": "dict types.SimpleNamespace collections.defaultdict collections.OrderedDict",
    "merge": ".update",
    "pairs": ".items",
    "values": ".values",
    "items": "list tuple set frozenset iter collections.deque .keys",
    "first": "next max min",
    "add": ".append .add .insert .appendleft",
    "extend": ".extend",
    "numbered": "enumerate",
    "sort": "sorted .sort",
    "reverse": "reversed",
    "zip": "zip",
    "concat": ".join",
    "format": ".format",
    "split": ".split",
    "strip": ".strip .lstrip .rstrip",
    "replace": ".replace",
    "recode": ".encode .decode",
    "database": "sqlite3.connect aiosqlite.connect",
    "postgres": "psycopg.connect psycopg.Connection.connect psycopg.AsyncConnection.connect psycopg2.connect",
    "sql": ".execute .executemany .executescript",
    "rows": ".fetchall .fetchmany",
    "row": ".fetchone",
}
_OPERATORS: dict[type, str] = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.USub: "-",
    ast.Mult: "*",
    ast.Div: "/",
    ast.FloorDiv: "//",
    ast.Mod: "%",
    ast.Eq: "==",
    ast.Is: "==",
    ast.NotEq: "!=",
    ast.IsNot: "!=",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
    ast.In: "in",
    ast.NotIn: "in",
    ast.Not: "not",
    ast.And: "and",
    ast.Or: "or",
    ast.BitOr: "|",
    ast.BitXor: "^",
}
_NONE = Literal(None)


class _Lowering:
    def __init__(self) -> None:
        self.outer: set[str] = set()  # the names that this function declares global or nonlocal
        self.hoisted: list[Statement] = []  # the assignments inside the present statement's expressions

    def block(self, body: Iterable[ast.stmt]) -> tuple[Statement, ...]:
        around, self.hoisted = self.hoisted, []
        for node in body:
            for statement in self.statement(node):
                self.hoisted.append(statement)
        block, self.hoisted = tuple(self.hoisted), around
        return block

    def assign(self, target: ast.expr, value: Expression) -> Assign:
        return Assign(self.value(target), value, isinstance(target, ast.Name) and target.id in self.outer)

    def statement(self, node: ast.stmt) -> Iterator[Statement]:
        match node:
            case ast.Expr(ast.Yield(value)):
                yield tree.Return(self.value(value), goes_on=True)
            case ast.Expr(ast.YieldFrom(value)):
                yield tree.For(Name("item"), self.value(value), (tree.Return(Name("item"), goes_on=True),))
            case ast.Expr(value) | ast.Assert(value):
                yield self.value(value)
            case ast.Assign(targets, value):
                yield from (self.assign(target, self.value(value)) for target in targets)
            case ast.AnnAssign(target, _, value) if value:
                yield self.assign(target, self.value(value))
            case ast.AugAssign(target, op, value):
                yield self.assign(target, self.operation(op, target, value))
            case ast.Return(value):
                yield tree.Return(self.value(value))
            case ast.Raise() | ast.Break() | ast.Continue():
                yield tree.Leave()
            case ast.If(test, body, orelse):
                yield If(self.value(test), self.block(body), self.block(orelse))
            case ast.For() | ast.AsyncFor():
                yield tree.For(self.value(node.target), self.value(node.iter), self.block(node.body))
                yield If(Op("open"), self.block(node.orelse))
            case ast.While(test, body):
                yield tree.For(Name("_"), Op("open"), (If(self.value(test), self.block(body)),))
            case ast.With() | ast.AsyncWith():
                for item in node.items:
                    opened = self.value(item.context_expr)
                    yield self.assign(item.optional_vars, opened) if item.optional_vars else opened
                yield from self.block(node.body)
            case ast.Try() | ast.TryStar():
                handler: tuple[Statement, ...] = (tree.Leave(),)
                for one in node.handlers:
                    handler = (If(Op("open"), self.block(one.body), handler),)
                yield tree.Try(self.block(node.body + node.orelse), handler)
                yield from self.block(node.finalbody)
            case ast.Match(subject, cases):
                yield Assign(Name("match"), self.value(subject))
                rest: tuple[Statement, ...] = ()
                for case in reversed(cases):
                    fits = self.matches(case.pattern)
                    rest = (If(Op("and", (fits, Op("open"))) if case.guard else fits, self.block(case.body), rest),)
                yield from rest
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                yield Assign(Name(node.name), self.function(node))
            case ast.ClassDef(name, bases, _, body):
                fields = tuple(ast.unparse(one.target) for one in body if isinstance(one, ast.AnnAssign))
                yield Assign(Name(name), tree.Class(name, self.values(bases), self.block(body), fields))
            case ast.Import(names):
                for alias in names:
                    top = alias.name.partition(".")[0]
                    yield Assign(Name(alias.asname or top), tree.Import(alias.name if alias.asname else top))
            case ast.ImportFrom(module, names, level):
                source = tree.Import("." * level + (module or ""))
                for alias in names:
                    imported = source if alias.name == "*" else Attribute(source, alias.name)
                    yield Assign(Name(alias.asname or alias.name), imported)
            case ast.Global(declared) | ast.Nonlocal(declared):
                self.outer |= set(declared)

    def matches(self, pattern: ast.pattern) -> Expression:
        match pattern:
            case ast.MatchValue(value):
                return Op("==", (Name("match"), self.value(value)))
            case ast.MatchOr(patterns):
                return Op("or", tuple(map(self.matches, patterns)))
            case ast.MatchAs(None):
                return Literal(True)
        return Op("match", (Name("match"), Literal(ast.unparse(pattern))))

    def function(self, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda) -> tree.Function:
        marks = " ".join(map(ast.unparse, getattr(node, "decorator_list", ())))
        names = [*node.args.posonlyargs, *node.args.args]
        defaults = [*[None] * (len(names) - len(node.args.defaults)), *node.args.defaults, *node.args.kw_defaults]
        parameters: list[tuple[Expression, Expression | None]] = [
            (Name(one.arg), self.value(default) if default else None)
            for one, default in zip(names + node.args.kwonlyargs, defaults, strict=True)
        ]
        if node.args.vararg:
            parameters.insert(len(names), (Op("spread", (Name(node.args.vararg.arg),)), None))
        if node.args.kwarg:
            parameters.append((Op("keywords", (Name(node.args.kwarg.arg),)), None))
        if "staticmethod" in marks:
            parameters.insert(0, (Name("_"), None))
        body = _Lowering().block([ast.Return(node.body)] if isinstance(node, ast.Lambda) else node.body)
        return tree.Function(getattr(node, "name", ""), tuple(parameters), body, "property" in marks)

    def values(self, nodes: Iterable[ast.expr | None]) -> tuple[Expression, ...]:
        return tuple(map(self.value, nodes))

    def operation(self, operator: ast.AST, *parts: ast.expr) -> Expression:
        done = Op(_OPERATORS.get(type(operator), type(operator).__name__), self.values(parts))
        return Op("not", (done,)) if isinstance(operator, ast.NotIn) else done

    def value(self, node: ast.expr | None) -> Expression:
        match node:
            case ast.Name(name):
                return Name(name)
            case ast.Constant(value):
                return Literal(value) if isinstance(value, str | bytes | int | float) else _NONE
            case ast.Attribute(of, name):
                return Attribute(self.value(of), name)
            case ast.Call(ast.Name("map" | "filter" as name), [function, whole]):
                return Call(Name(f"${name}"), self.values([whole, function]))
            case ast.Call(function, arguments, keywords):
                named = tuple((one.arg or "", self.value(one.value)) for one in keywords)
                return Call(self.value(function), self.values(arguments), named)
            case ast.Subscript(of, ast.Slice(lower, upper, step)):
                return Op("slice", self.values([of, lower, upper, step]))
            case ast.Subscript(of, key):
                return tree.Index(self.value(of), self.value(key))
            case ast.JoinedStr(parts):
                return Op("text", self.values(parts))
            case ast.FormattedValue(value, _, style):
                return Op("format", self.values([value, style])) if style else self.value(value)
            case ast.BinOp(left, operator, right) | ast.Compare(left, [operator], [right]):
                return self.operation(operator, left, right)
            case ast.BoolOp(either, parts):
                return self.operation(either, *parts)
            case ast.UnaryOp(sign, part):
                return self.operation(sign, part)
            case ast.IfExp(test, body, orelse):
                return Op("if", self.values([test, body, orelse]))
            case ast.List(items) | ast.Tuple(items) | ast.Set(items):
                return tree.ListOf(self.values(items))
            case ast.Dict(keys, parts):
                pairs = zip(keys, parts, strict=True)
                return tree.RecordOf(tuple((self.value(key) if key else None, self.value(one)) for key, one in pairs))
            case ast.Starred(part):
                return Op("spread", (self.value(part),))
            case ast.Await(part):
                return self.value(part)
            case ast.Lambda():
                return self.function(node)
            case ast.NamedExpr(target, part):
                self.hoisted.append(self.assign(target, self.value(part)))
                return Name(target.id)
            case ast.ListComp() | ast.SetComp() | ast.GeneratorExp():
                return _comprehension(node.elt, node.generators)
            case ast.DictComp(key, part, generators):
                return Call(Name("$record"), (_comprehension(ast.Tuple([key, part]), generators),))
            case None:
                return _NONE
        parts = [one for one in ast.iter_child_nodes(node) if isinstance(one, ast.expr)]
        return Op(type(node).__name__, self.values(parts))


def _comprehension(item: ast.expr, loops: list[ast.comprehension]) -> Expression:
    body: ast.stmt = ast.Expr(ast.Yield(item))
    for loop in reversed(loops):
        for test in reversed(loop.ifs):
            body = ast.If(test, [body], [])
        body = ast.For(loop.target, loop.iter, [body], [])
    return Call(tree.Function("", (), _Lowering().block([body])))


def _lower(path: str, text: str) -> tuple[Statement, ...] | None:
    try:
        return _Lowering().block(parse(text)[0].body)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def _locate(module: str, importer: str, state: State) -> Iterator[str]:
    name = module.lstrip(".")
    folders = [*(f"{folder}/" for folder in parents(importer)), ""]
    level = len(module) - len(name)
    for folder in folders[level - 1 : level] if level else [*folders, "src/", "lib/"]:
        stem = folder + name.replace(".", "/")
        yield from (f"{stem}.py", f"{stem}/__init__.py") if name else (f"{folder}__init__.py",)


LANGUAGE = tree.Language(_lower, _locate, {name: word for word, names in _WORDS.items() for name in names.split()})
