"""What a token budget costs each language, on parallel text from the installed gettext catalogues.

    python benchmarks/languages.py [--tokenizer NAME] [--compressor COMMAND]... [--translator COMMAND]

A command reads UTF-8 on stdin and writes it on stdout. $TEXT_LANGUAGE names the language of its input, and a compressor
also gets $BUDGET_TOKENS. With a translator (into English), everything is measured both with and without it.
"""

import argparse
import gettext
import os
import random
import re
import subprocess
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path
from statistics import mean

from rapidfuzz.distance import Indel, LCSseq

from evoundo.evolution.budget import Part, counter_in, estimate, fit
from evoundo.model.errors import InputError

DOMAINS = ("apt", "bash", "coreutils", "diffutils", "dpkg", "findutils", "git", "grep", "make", "sed", "tar", "wget")
LANGUAGES = ("de", "es", "vi", "ru", "ko", "ja", "zh_CN")
MESSAGES, SHORTEST, LONGEST = 24, 50, 200  # in a context, and the characters of each in English
MARK = re.compile(r"\[… \d+ characters cut …\]")


def catalogue(folder, language):
    messages = {}
    for domain in DOMAINS:
        with suppress(FileNotFoundError), (folder / language / "LC_MESSAGES" / f"{domain}.mo").open("rb") as file:
            messages |= gettext.GNUTranslations(file)._catalog  # gettext has no public way to list them
    return {key: text for key, text in messages.items() if isinstance(key, str) and text.strip() and text != key}


def parallel_contexts(folder, languages, count):
    """For each language, English first, the same messages in the same order."""
    catalogues = {language: catalogue(folder, language) for language in languages}
    shared = sorted(key for key in set.intersection(*map(set, catalogues.values())) if SHORTEST <= len(key) <= LONGEST)
    if len(shared) < count * MESSAGES:
        sizes = ", ".join(f"{language} {len(messages)}" for language, messages in catalogues.items())
        sys.exit(
            f"{folder} has {len(shared)} messages in all of these languages ({sizes}), and {count * MESSAGES} are "
            f"needed.\nLower --contexts, drop a language, or install the translations of: {', '.join(DOMAINS)}."
        )
    keys = random.Random(0).sample(shared, count * MESSAGES)
    return {
        language: ["\n".join(" ".join(messages[key].split()) for key in keys[n::count]) for n in range(count)]
        for language, messages in {"en": {key: key for key in keys}, **catalogues}.items()
    }


def feedback(number, text):
    """A context as the cutter meets it: an address and two failing values, amid text that may be cut."""
    lines = text.split("\n")
    return [
        Part("Output", "\n".join(lines[: len(lines) // 2])),
        Part(f"config.yaml#/tools/{number}/timeout", ""),
        Part("expected", str(3100 + number), keep=True),
        Part("actual", str(7200 + number), keep=True),
        Part("Notes", "\n".join(lines[len(lines) // 2 :])),
    ]


def through(command, text, language, **variables):
    env = os.environ | {"TEXT_LANGUAGE": language, **variables}
    try:
        done = subprocess.run(command, shell=True, input=text.encode(), capture_output=True, env=env, timeout=600)
    except subprocess.TimeoutExpired:
        sys.exit(f"{command!r} gave no answer in 600 s on {language} text.")
    if done.returncode:
        sys.exit(
            f"{command!r} exited with {done.returncode} on {language} text.\n{done.stderr.decode(errors='replace')}"
        )
    return done.stdout.decode(errors="replace")


def compressed(command, parts, budget, language):
    return through(command, fit(parts, sys.maxsize), language, BUDGET_TOKENS=str(budget))


def survival(parts, result, budget, count):
    """A text that is mostly in another script is emptied once only the ASCII in it is left."""
    anchors = [part.text or part.label for part in parts if part.keep or not part.text]
    rest = MARK.sub("", result)
    for word in (*anchors, *(part.label for part in parts)):
        rest = rest.replace(word, "", 1)
    before, after = ("".join(filter(str.isalpha, text)) for text in (parts[0].text + parts[-1].text, rest))
    foreign = sum(not letter.isascii() for letter in before) > len(before) / 4
    return {
        "kept": LCSseq.similarity(before, after) / len(before) if before else 0,
        "anchors": mean(anchor in result for anchor in anchors),
        "emptied": not after or (foreign and after.isascii()),
        "over": count(result) > budget,
    }


def print_table(title, head, rows):
    print(f"\n{title}\n")
    for row in (head, ["---"] * len(head), *rows):
        print(f"| {' | '.join(row)} |")


def premium_rows(contexts, english, count):
    for language, texts in contexts.items():
        tokens = sum(map(count, texts))
        shares = tokens / sum(map(count, english)), sum(map(estimate, texts)) / max(tokens, 1)
        yield [language, f"{tokens / len(texts):.0f}", *(f"{share:.2f}" for share in shares)]


def survival_rows(contexts, cut, budgets, count, translated):
    for language, texts in contexts.items():
        cases, said_in = [feedback(*case) for case in enumerate(texts)], "en" if translated else language
        by_budget = [[survival(parts, cut(parts, b, said_in), b, count) for parts in cases] for b in budgets]
        kept = [mean(result["kept"] for result in results) for results in by_budget]
        rest = [mean(r[name] for results in by_budget for r in results) for name in ("anchors", "emptied", "over")]
        yield [language, *(f"{share:.0%}" for share in (*kept, *rest))]


def counter(name):
    from huggingface_hub import hf_hub_download

    try:
        return counter_in(name if os.path.isfile(name) else hf_hub_download(name, "tokenizer.json"))
    except (OSError, ValueError, InputError) as error:
        sys.exit(f"Cannot load {name}: {error}\nGive a name on Hugging Face, or a tokenizer.json.")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--tokenizer", default="HuggingFaceTB/SmolLM2-1.7B-Instruct", help="a name, or a file")
    parser.add_argument("--compressor", action="append", default=[], metavar="COMMAND")
    parser.add_argument("--translator", metavar="COMMAND")
    parser.add_argument("--languages", nargs="+", default=LANGUAGES, metavar="LOCALE")
    parser.add_argument("--budgets", nargs="+", type=int, default=(128, 256, 512), metavar="TOKENS")
    parser.add_argument("--contexts", type=int, default=20)
    parser.add_argument("--locales", type=Path, default=Path("/usr/share/locale"), metavar="FOLDER")
    args = parser.parse_args()
    if min(args.contexts, *args.budgets) < 1:
        parser.error("--contexts and --budgets must be 1 or more.")

    contexts = parallel_contexts(args.locales, args.languages, args.contexts)
    count, english, variants = counter(args.tokenizer), contexts["en"], {"": contexts}
    print(f"{args.contexts} contexts of {MESSAGES} messages in each language. Tokenizer: {args.tokenizer}.")
    head = ["Language", "Tokens a context", "Premium over English", "Our estimate / real"]
    print_table("Token premium", head, premium_rows(contexts, english, count))
    if args.translator:
        others = {language: texts for language, texts in contexts.items() if language != "en"}
        others = {name: [through(args.translator, t, name).strip() for t in texts] for name, texts in others.items()}
        variants[", after translation"] = others
        likeness = (mean(map(Indel.normalized_similarity, texts, english)) for texts in others.values())
        rows = ([*row, f"{like:.0%}"] for row, like in zip(premium_rows(others, english, count), likeness, strict=True))
        print_table("Token premium, after translation", [*head, "Likeness to the English text"], rows)

    cutters = {
        "Our cutter, counting by its estimate": lambda parts, budget, _: fit(parts, budget, estimate),
        "Our cutter, counting with the tokenizer": lambda parts, budget, _: fit(parts, budget, count),
        **{f"`{command}`": partial(compressed, command) for command in args.compressor},
    }
    head = ["Language", *(f"Kept at {b}" for b in args.budgets), "Address and values kept", "Emptied", "Over budget"]
    for name, cut in cutters.items():
        for variant, texts in variants.items():
            print_table(name + variant, head, survival_rows(texts, cut, args.budgets, count, bool(variant)))


if __name__ == "__main__":
    main()
