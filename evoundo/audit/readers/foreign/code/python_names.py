"""What Python's well-known names do. A name that is not here may do anything."""

from __future__ import annotations

import builtins
import collections
import datetime
import io
import pathlib
import re
import sys

# Importing these changes nothing.
_PACKAGES = (
    "hermes_tools requests httpx urllib3 aiohttp certifi yaml toml tomli bs4 lxml feedparser dateutil pytz packaging "
    "numpy pandas scipy sklearn matplotlib seaborn sympy torch tensorflow jax transformers xgboost cv2 PIL openpyxl "
    "docx pptx pypdf PyPDF2 pdfplumber fitz msgpack jsonschema pydantic fastapi flask django uvicorn sqlalchemy "
    "psycopg2 redis jinja2 markdown pytest setuptools pip psutil dotenv tabulate tqdm rich click openai anthropic "
    "boto3 playwright selenium pexpect paramiko cryptography websockets "
    "chardet streamlit discord telegram langchain neo4j pymongo xarray astropy"
)
MODULES = (sys.stdlib_module_names - {"antigravity", "__main__"}) | set(_PACKAGES.split())
BUILTINS = frozenset(dir(builtins)) | {"display"}

_WHOLE = (
    "json re math cmath statistics random secrets string textwrap unicodedata difflib fnmatch glob itertools functools "
    "collections heapq bisect copy decimal fractions datetime time calendar zoneinfo base64 binascii hashlib hmac zlib "
    "struct uuid html html.parser csv pprint ast tokenize keyword typing platform shlex traceback "
    "warnings tomllib tomli mimetypes ipaddress locale getpass sysconfig errno stat posixpath os.path urllib.parse ssl "
    "importlib.metadata email email.utils email.header dateutil.parser pytz packaging.version numpy.linalg "
    "numpy.random scipy.stats bs4 feedparser msgpack jsonschema tabulate tqdm chardet certifi"
)
_PARTS = {
    "builtins": "(?!(?:open|eval|exec|[gs]etattr|delattr|globals|locals|vars|breakpoint|help)$)[a-zA-Z]+",
    "sys": r"argv|path|std(?:in|out|err)(?:\.buffer)?|version\w*(?:\.\w+)?|executable|platform|(?:base_)?prefix|"
    r"maxsize|get\w+|exc_info|setrecursionlimit",
    "os": r"environ|get\w+|listdir|scandir|walk|l?stat|statvfs|access|readlink|sep|linesep|pathsep|name|uname|"
    "cpu_count|urandom|fspath",
    "shutil": "which|disk_usage|get_terminal_size",
    "pathlib": r"(?:Pure\w*)?Path(?:\.cwd)?",
    "io": "StringIO|BytesIO|TextIOWrapper",
    "codecs": "decode|encode",
    "gzip": "(?:de)?compress",
    "py_compile": "compile",
    "operator": "itemgetter",
    "contextlib": "closing|redirect_std(?:out|err)",
    "inspect": r"signature|get(?:source\w*|doc|file)|is\w+",
    "importlib.util": "find_spec",
    "argparse": r"ArgumentParser|\w+Formatter",
    "asyncio": "run|sleep|gather",
    "logging": "getLogger|debug|info|warning|error",
    "concurrent.futures": "ThreadPoolExecutor|as_completed",
    "configparser": r"\w*ConfigParser",
    "socket": r"gethost\w+|getaddrinfo|getfqdn|setdefaulttimeout|timeout",
    "sqlite3": "Row|sqlite_version",
    "xml.etree.ElementTree": "parse|fromstring|tostring",
    "urllib3": "disable_warnings",
    "requests": r"headers|cookies|utils\.quote|auth\.HTTPBasicAuth|exceptions\.\w+",
    "yaml": r"safe_\w+|dump|load|(?:Safe|Full|Base)Loader",
    "toml": "loads?|dumps",
    "dotenv": "load_dotenv|dotenv_values",
    "psutil": r"cpu_\w+|\w+_memory|disk_\w+|boot_time|pid_exists",
    "numpy": r"(?!save|memmap|lib$|testing$|ctypeslib$|f2py$)\w+",
    "pandas": r"read_(?:csv|json|excel|parquet|table|html)|DataFrame|Series|Timestamp|concat|merge|to_datetime|"
    "to_numeric|isna|notna|set_option|crosstab|cut",
    "torch": r"cuda\.(?:is_available|device_count|get_device_\w+)|version\.cuda|backends\.mps\.is_available",
    "PIL.Image": "open",
    "openpyxl": "load_workbook",
    "docx": "Document",
    "pptx": "Presentation",
    "pypdf": "PdfReader",
    "PyPDF2": "PdfReader",
    "pdfplumber": "open",
    "fitz": "open",
    "hermes_tools": "read_file|search_files|web_search|web_extract|json_parse|shell_quote|retry",
}
_HARMLESS = re.compile(
    "|".join(
        [
            *(rf"{re.escape(module)}\.(?!os$|sys$)[a-zA-Z]\w*" for module in _WHOLE.split()),
            *(rf"{re.escape(module)}\.(?:{names})" for module, names in _PARTS.items()),
            r".*\.(?:\w+(?:Error|Exception|Expired|Warning)|__(?:version|file|name|doc|path)__)",
        ]
    )
)
CONSTANT = re.compile(r".*\.(?:[A-Z][A-Z_\d]+|utc)")

# Harmless on whatever the names above can give. A file is judged where it is opened.
_PLAIN = (str, bytes, list, dict, set, int, float, re.Match, re.Pattern, io.StringIO, pathlib.PurePath)
_KINDS = (*_PLAIN, datetime.datetime, datetime.timedelta, collections.Counter, collections.deque)
_OF_LIBRARIES = (
    "cursor communicate wait poll "
    "exists is_file is_dir is_symlink stat lstat iterdir glob rglob walk resolve absolute expanduser readlink "
    "samefile read_text read_bytes reconfigure json raise_for_status getcode geturl getheader getheaders info "
    "add_header iter_lines iter_content hexdigest digest fetchone fetchall fetchmany commit rollback writerow "
    "writerows writeheader namelist infolist getinfo getnames getmembers extractfile testzip sections options "
    "has_option getint getboolean add_argument add_subparsers add_parser set_defaults parse_args print_help debug "
    "warning error result submit map find_all findtext iter itertext getroot select select_one get_text prettify "
    "decompose feed ratio get_opcodes extract_text extract_tables iter_rows cell getpixel getbbox getextrema convert "
    "crop resize head tail describe sum mean median std var min max abs round any all unique nunique value_counts "
    "groupby agg apply sort_values sort_index reset_index set_index merge drop dropna fillna drop_duplicates "
    "duplicated isna isnull notna isin astype tolist to_list to_dict to_numpy iterrows itertuples quantile corr "
    "cumsum idxmax idxmin argmax argmin argsort reshape flatten ravel transpose dot item nlargest nsmallest sample "
    "contains size pivot_table clip"
)
METHODS = {name for kind in _KINDS for name in dir(kind) if not name.startswith("_")} | set(_OF_LIBRARIES.split())
# Handed to another function, one of these may be called there.
WRITING_METHODS = re.compile(
    r"unlink|rmdir|mkdir|touch|chmod|rename|replace|open|write_\w+|\w+link_to|to_\w+|tofile|save\w*|dump|extract\w*|"
    r"execute\w*|post|put|patch|delete|__(?!(?:name|doc|class|version|file|dict)__)\w+__"
)


def is_harmless(name: str) -> bool:
    owner, _, last = name.rpartition(".")
    is_method = last in METHODS and not WRITING_METHODS.fullmatch(last)
    return bool(_HARMLESS.fullmatch(name) or (is_method and _HARMLESS.fullmatch(owner)))


# The shell command that does the same to the first one or two arguments.
COMMANDS = {
    name: (command.split(), count)
    for names, command, count in (
        ("os.remove os.unlink .unlink", "rm --", 1),
        ("shutil.rmtree", "rm -r --", 1),
        ("os.rmdir .rmdir", "rmdir --", 1),
        ("os.makedirs os.mkdir .mkdir", "mkdir -p --", 1),
        (".touch", "touch --", 1),
        ("os.chmod .chmod", "chmod u+x --", 1),
        ("shutil.copy shutil.copy2 shutil.copyfile", "cp --", 2),
        ("shutil.copytree", "cp -r --", 2),
        ("shutil.move os.rename os.replace .rename .replace", "mv --", 2),
    )
    for name in names.split()
}
SHELLS = re.compile(
    r"os\.(?:system|popen)|subprocess\.(?:run|call|check_call|check_output|Popen|get(?:status)?output)|"
    r"hermes_tools\.terminal"
)
OPENERS = re.compile(r"(?:builtins|io|codecs|gzip|bz2|lzma|tarfile|wave)?\.open|zipfile\.ZipFile|gzip\.GzipFile")
SAVERS = re.compile(r"\.(?:to_(?:csv|json|excel|parquet|markdown|string)|save|savefig)|numpy\.savetxt")
REQUESTS = re.compile(r"(?:requests|httpx)\.(get|head|options|post|put|patch|delete)")
