import struct
import subprocess
import sys
from pathlib import Path

import pytest
from model_server import ModelServer

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"


def benchmark(name, *args):
    return subprocess.run([sys.executable, BENCHMARKS / name, *map(str, args)], capture_output=True, text=True)


def row(text, name):
    return next(line for line in text.splitlines() if line.startswith(f"| {name} |")).strip("| ").split(" | ")[1:]


def write_catalogue(path, messages):
    pairs = sorted({"": "Content-Type: text/plain; charset=UTF-8\n", **messages}.items())
    texts, table, data = [text.encode() for side in zip(*pairs, strict=True) for text in side], b"", b""
    for text in texts:
        table += struct.pack("<2I", len(text), 28 + 8 * len(texts) + len(data))
        data += text + b"\0"
    path.parent.mkdir(parents=True)
    path.write_bytes(struct.pack("<7I", 0x950412DE, 0, len(pairs), 28, 28 + 8 * len(pairs), 0, 0) + table + data)


@pytest.mark.long
def test_a_users_model_that_only_ever_stops_scores_nothing():
    with ModelServer({"action": "stop"}) as server:
        done = benchmark("controllers.py", "--tasks", 1, "--rounds", 4, *server.options)
    assert row(done.stdout, "rules")[0] == "1/1 (100%)"
    assert row(done.stdout, "model (scripted)")[0] == "0/1 (0%)" and server.requests


def test_a_compressor_that_drops_chinese_is_shown_up_unless_the_text_is_translated_first(tmp_path):
    tokenizers = pytest.importorskip("tokenizers")
    tokenizer = tokenizers.ByteLevelBPETokenizer()
    tokenizer.train_from_iterator(["Always ask the user before you delete the file number"] * 2, show_progress=False)
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    messages = {
        f"Always ask the user before you delete the file number {n}": f"删除文件{n}之前先问用户" for n in range(24)
    }
    write_catalogue(tmp_path / "zh_CN/LC_MESSAGES/git.mo", messages)
    options = "--tokenizer", tmp_path / "tokenizer.json", "--locales", tmp_path, "--languages", "zh_CN"
    commands = "--compressor", r"LC_ALL=C tr -cd '\n -~'", "--translator", "sed 's/.*/Ask the user/'"

    report = benchmark("languages.py", *options, "--contexts", 1, "--budgets", 300, *commands).stdout
    assert float(row(report, "zh_CN")[1]) > 2
    assert row(report.partition("with the tokenizer\n")[2], "zh_CN")[1:] == ["100%", "0%", "0%"]
    assert row(report.partition("'`\n")[2], "zh_CN")[:3] == ["0%", "100%", "100%"]
    assert row(report.partition("'`, after translation")[2], "zh_CN")[:3] == ["100%", "100%", "0%"]
    assert "Lower --contexts" in benchmark("languages.py", *options).stderr
