import re
import sys
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evoundo.evolution.budget import Part, estimate, fit
from evoundo.model.errors import InputError, MachineError

MARK = re.compile(r"\[… (\d+) characters cut …\]")
SENTENCES = {
    "English": "Always ask the user before you delete a file. ",
    "Chinese": "删除文件之前一定要先询问用户。",
    "Japanese": "ファイルを削除する前に必ずユーザーに確認する。",
    "Russian": "Всегда спрашивай перед тем, как удалить файл. ",
    "Hindi": "फ़ाइल हटाने से पहले हमेशा उपयोगकर्ता से पूछें। ",
    "Arabic": "اسأل المستخدم دائمًا قبل أن تحذف أي ملف من الملفات. ",
}


def test_what_fits_is_left_alone():
    parts = [Part("a.json#/x", "differs"), Part("Diff", "-1\n+2\n"), Part("", "bare"), Part("Only a label", "")]
    assert fit(parts, 1000) == "a.json#/x: differs\nDiff:\n-1\n+2\n\nbare\nOnly a label"


@pytest.mark.parametrize("sentence", [*SENTENCES.values(), "Think about every small point twice "])
def test_what_just_fits_is_left_alone(sentence):
    for times in range(1, 40):
        assert fit([Part("", sentence * times)], estimate(sentence * times)) == sentence * times


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "tokenizers", None)
    monkeypatch.setenv("EVOUNDO_TOKENIZER", "tokenizer.json")
    with pytest.raises(MachineError, match=r"pip install '\.\[tokenizers\]'"):
        fit([Part("", "text")], 100)


@pytest.mark.parametrize("language", SENTENCES)
@pytest.mark.parametrize("tokens", [1, 150, 600])
def test_addresses_and_failing_values_stay_and_nothing_is_emptied(language, tokens):
    sentence = SENTENCES[language]
    parts = [Part("记忆.md#偏好", sentence * 200), Part("expected", sentence[:9], keep=True)]
    text = fit(parts, tokens)
    assert text.startswith(f"记忆.md#偏好: {sentence[:4]}")
    assert text.endswith(f"expected: {sentence[:9]}")
    assert len(MARK.findall(text)) == 1
    assert tokens == 1 or 0.6 * tokens < estimate(text) <= tokens


def test_a_costly_language_keeps_as_many_sentences_as_a_cheap_one():
    text = fit([Part(name, sentence * 200) for name, sentence in SENTENCES.items()], 4000)
    kept = [text.count(sentence.strip()) for sentence in SENTENCES.values()]
    assert min(kept) >= 0.75 * max(kept) > 5


def test_a_short_part_stays_whole_beside_a_huge_one():
    text = fit([Part("log", "line\n" * 500_000 + "the error"), Part("hint", SENTENCES["Chinese"] * 2)], 300)
    assert text.endswith(f"the error\nhint: {SENTENCES['Chinese'] * 2}")


@pytest.mark.parametrize("cluster", ["e\u0301", "कि", "👩\u200d🔬", "👍🏽"])
def test_a_letter_is_not_parted_from_its_marks(cluster):
    for tokens in range(40, 60):
        head, _, tail = MARK.split(fit([Part("", cluster * 300)], tokens))
        assert head.replace(cluster, "") == tail.replace(cluster, "") == ""
        assert not unicodedata.combining(tail[0])


def test_the_users_tokenizer_does_the_counting(tmp_path, monkeypatch):
    tokenizers = pytest.importorskip("tokenizers")
    text, tokenizer = SENTENCES["Chinese"] * 200, tokenizers.ByteLevelBPETokenizer()
    tokenizer.train_from_iterator([text], show_progress=False)
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    estimated = fit([Part("", text)], 100)
    monkeypatch.setenv("EVOUNDO_TOKENIZER", str(tmp_path / "tokenizer.json"))
    counted = fit([Part("", text)], 100)
    assert 90 < len(tokenizer.encode(counted)) <= 100 and len(counted) > 5 * len(estimated)
    monkeypatch.setenv("EVOUNDO_TOKENIZER", str(tmp_path))
    with pytest.raises(InputError, match="EVOUNDO_TOKENIZER"):
        fit([Part("", text)], 100)


@given(st.text(min_size=1).filter(str.strip), st.integers(1, 300), st.integers(0, 400))
def test_the_mark_accounts_for_all_that_is_gone(piece, times, tokens):
    text = (piece * times).strip()
    result = fit([Part("", text)], tokens)
    if result != text:
        head, gone, tail = MARK.split(result)
        assert head.strip() and text.startswith(head) and text.endswith(tail)
        assert len(head) + int(gone) + len(tail) == len(text)
        assert estimate(result) <= tokens or result == fit([Part("", text)], 0)
