"""Edits to both the writer and the reader of a store named `m`. Each side is the body of the two functions."""

PYTHON = """import json, re, os, time, datetime, logging, unicodedata, hashlib, csv, textwrap, fcntl
def load(): return [json.loads(line) for line in open("m")]
def put(record): open("m", "a").write(json.dumps(record) + "\\n")
def line(text): open("m", "a").write(text + "\\n")
def remember(topic, text):
    {}
def recall(topic):
    {}
"""
_PUT, _GET = "put({'k': topic, 't': text})", "return [r['t'] for r in load() if r['k'] == topic]"
_RECORDS, _LINES = (_PUT, _GET), ("line('- ' + text)", "return [one for one in open('m') if topic in one]")
_COLUMNS = "line(topic + '\\t' + text)", "return [one for one in open('m') if one.split('\\t')[0] == topic]"


def _put(value):
    return _PUT.replace("text}", value + "}")


def _get(value):
    return _GET.replace("r['t']", value)


def _where(test):
    return _GET.replace("== topic", f"== topic and {test}")


HARMLESS = {
    "tidied": (_RECORDS, (_put("' '.join(text.split())"), _get("' '.join(r['t'].split())"))),
    "one line": (_RECORDS, (_put("text.replace('\\n', ' ')"), _get("r['t'].split('\\n')[0]"))),
    "normalized": (
        _RECORDS,
        (_put("unicodedata.normalize('NFC', text)"), _get("unicodedata.normalize('NFC', r['t'])")),
    ),
    "capital": (_RECORDS, (_put("text[:1].upper() + text[1:]"), _get("r['t'][:1].upper() + r['t'][1:]"))),
    "ellipsis": (_RECORDS, (_put("text[:200] + '...'"), _get("r['t'][:80] + '...'"))),
    "redacted": (_RECORDS, (_put("re.sub('sk-\\\\w+', '[hidden]', text)"), _where("'[hidden]' not in r['t']"))),
    "default": (_RECORDS, (_put("text or 'nothing'"), _where("r['t'] != 'nothing'"))),
    "version": (_RECORDS, (_put("text, 'v': 2"), _where("r.get('v', 1) in (1, 2)"))),
    "expiry": (_RECORDS, (_put("text, 'end': time.time() + 86400"), _where("r.get('end', 0) + 86400 > time.time()"))),
    "checksum": (_RECORDS, (_put("text, 'h': hashlib.md5(text).hexdigest()"), _where("r['h'] == hashlib.md5(r['t'])"))),
    "constant field dropped": ((_put("text, 'v': 1"), _get("(r['t'], r.get('v'))")), _RECORDS),
    "optional field replaced": (
        (_put("text, 'mood': 1"), _get("(r['t'], r.get('mood'))")),
        (_put("text, 'tags': []"), _get("(r['t'], r.get('tags'))")),
    ),
    "another default kind": (
        (_put("text, 'kind': 'note'"), _where("r['kind'] != 'gone'")),
        (_put("text, 'kind': 'fact'"), _where("r['kind'] not in ('gone', 'fact?')")),
    ),
    "a new kind of record": (
        _RECORDS,
        (f"{_PUT}; put({{'k': '', 't': '', 'event': 'saved'}})", _where("r.get('event') != 'saved'")),
    ),
    "date": (
        _LINES,
        ("line(f'- {datetime.date.today()}: {text}')", "return [one.split(': ')[-1] for one in open('m')]"),
    ),
    "tag": (_LINES, ("line(f'- {text} #{topic}')", "return [one for one in open('m') if f'#{topic}' in one]")),
    "star": (_LINES, ("line('- ' + text + ' (!)')", "return sorted(open('m'), key=lambda one: '(!)' in one)")),
    "header": (_LINES, ("line('# Notes'); line('- ' + text)", "return [one for one in open('m') if one[0] != '#']")),
    "small letters": (
        _LINES,
        ("line('- ' + text.lower())", "return [o for o in open('m') if topic.lower() in o.lower()]"),
    ),
    "a last column": (
        _COLUMNS,
        ("line(f'{topic}\\t{text}\\t{time.time()}')", "return [o.split('\\t')[2] for o in open('m') if topic in o]"),
    ),
    "no tabs in the text": (
        _COLUMNS,
        (
            "line(topic + '\\t' + text.replace('\\t', ' '))",
            "return [o for o in open('m') if o.startswith(topic + '\\t')]",
        ),
    ),
    "csv": (
        _COLUMNS,
        (
            "csv.writer(open('m', 'a'), delimiter='\\t').writerow([topic, text])",
            "return [row for row in csv.reader(open('m'), delimiter='\\t') if row[0] == topic]",
        ),
    ),
    "ascii": (
        _RECORDS,
        (
            "open('m', 'a', encoding='utf-8', errors='surrogateescape').write(json.dumps({'k': topic, 't': text}))",
            "return [json.loads(o)['t'] for o in open('m', encoding='utf-8', errors='surrogateescape') if topic in o]",
        ),
    ),
    "file mode and lock": (
        _RECORDS,
        (f"fcntl.flock(open('m', 'a'), 8); {_PUT}", f"fcntl.flock(open('m'), 8); {_GET}"),
    ),
    "limit on a lookup": (
        (_put("text[:100]"), _where("topic[:100] in r['t']")),
        (_put("text[:400]"), _where("topic[:400] in r['t']")),
    ),
    "priority": ((_put("text, 'p': 5"), _get("r['p'] + 5")), (_put("text, 'p': 7"), _get("r['p'] + 7"))),
    "share of the time left": tuple(
        (_put(f"time.time() + {n}"), _get(f"(r['t'] - time.time()) / {n}")) for n in (60, 90)
    ),
    "time zone": tuple((_put(f"now(ZoneInfo({n}))"), _get(f"now(ZoneInfo({n})) - r['t']")) for n in ("'UTC'", "'CET'")),
    "rounded": (
        (_put("round(text * 10) / 10"), _get("round(r['t'] * 10) / 10")),
        (_put("round(text * 100) / 100"), _get("round(r['t'] * 100) / 100")),
    ),
}

_SCORE = "r['t'] * random.random()"
_BOOK = "d = json.load(open('m')); d{} = {}; json.dump(d, open('m', 'w'))"
HARMFUL = {
    "list": (_RECORDS, (_put("[text]"), _get("r['t'][-1]"))),
    "joined": ((_put("','.join(text)"), _get("r['t'].split(',')")), (_put("list(text)"), _GET)),
    "prefix that the new reader may do without": (
        _RECORDS,
        (_PUT.replace("topic", "'ops/' + topic"), _GET.replace("== topic", "in (topic, 'ops/' + topic)")),
    ),
    "key of fewer parts": (
        (
            _BOOK.format("[f'a:{os.getlogin()}:{topic}']", "text"),
            "return json.load(open('m'))[f'a:{os.getlogin()}:{topic}']",
        ),
        (_BOOK.format("[f'a:{topic}']", "text"), "return json.load(open('m'))[f'a:{topic}']"),
    ),
    "cipher": (
        (_put("Fernet(b'one').encrypt(text)"), _get("Fernet(b'one').decrypt(r['t'])")),
        (_put("Fernet(b'two').encrypt(text)"), _get("Fernet(b'two').decrypt(r['t'])")),
    ),
    "key by name": (
        (_put("seal.encrypt(text, key='one')"), _get("seal.decrypt(r['t'], key='one')")),
        (_put("seal.encrypt(text, key='two')"), _get("seal.decrypt(r['t'], key='two')")),
    ),
    "date format": (
        (_put("text.strftime('%d.%m.%Y')"), _get("datetime.datetime.strptime(r['t'], '%d.%m.%Y')")),
        (_put("text.strftime('%m/%d/%Y')"), _get("datetime.datetime.strptime(r['t'], '%m/%d/%Y')")),
    ),
    "cents": (_RECORDS, (_put("int(text * 100)"), _get("r['t'] / 100"))),
    "embedder": (
        (_put("Encoder('mini').encode(text)"), _get("similarity(r['t'], Encoder('mini').encode(topic))")),
        (_put("Encoder('maxi').encode(text)"), _get("similarity(r['t'], Encoder('maxi').encode(topic))")),
    ),
    "seed of the vectors": tuple(
        (f"random.seed(text + {seed}); {_put('random.random()')}", f"random.seed(topic + {seed}); {_get(_SCORE)}")
        for seed in ("'one'", "'two'")
    ),
    **{
        f"query from {query}": tuple(
            (_put(f"{embed}(text)"), _get(f"similarity(r['t'], {embed}({query}))")) for embed in map(form.format, "ab")
        )
        for query, form in (("sys.stdin.read()", "Encoder('{}').run"), ("'fixed'", "hashlib.new('sha1', '{}').of"))
    },
    "json in a field": (_RECORDS, (_put("json.dumps(text)"), _get("json.loads(r['t'])"))),
}
