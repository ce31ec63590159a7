"""A policy, a proposal and a patch as people save them."""

import io

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from evoundo import InputError
from evoundo.model.proposal import read_patch
from evoundo.model.text import decode

UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"]


@pytest.mark.parametrize("encoding", UNICODE)
@given(st.text())
@example("¿qué?")
@example("fc×tecbs ndtrt£mn")
@example("½")
@example("Ã©")
@example("coding: cp1252 é")
def test_unicode_is_read_whatever_it_says(encoding, words):
    assert decode(f"# {words}\n".encode(encoding), "It") == f"# {words}\n"


@pytest.mark.parametrize("padding", [0, 100_000])
@pytest.mark.parametrize("words", ["señor", "×", "it’s “so”", "5 €", "Größe", "a\xa0b"])
def test_western_text_is_read_however_little_of_it_there_is(words, padding):
    text = "#\n" * padding + f"# {words}\n"
    assert decode(text.encode("cp1252"), "It") == text


@pytest.mark.parametrize(
    "data", ["日本語。".encode("shift_jis"), "правила".encode("cp1251"), "café ".encode() + "é".encode()[:1]]
)
def test_what_could_be_misread_is_refused(data):
    with pytest.raises(InputError, match="It is not valid utf-8"):
        decode(b"# " + data + b"\n", "It")


def test_a_patch_keeps_the_bytes_of_its_files():
    data = "+café\n".encode() + "+привет\n".encode("cp1251")
    assert read_patch(io.BytesIO(data)).encode(errors="surrogateescape") == data


def test_a_patch_in_utf_16_is_read_unless_it_is_cut_short():
    data = "+café\n".encode("utf-16")
    assert read_patch(io.BytesIO(data)) == "+café\n"
    with pytest.raises(InputError, match="not valid utf-16"):
        read_patch(io.BytesIO(data[:-1]))
