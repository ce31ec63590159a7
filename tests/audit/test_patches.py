import json

import pytest
from audit.logs import judged, kinds

from evoundo.audit.readers.sources import find_sources

BASE = {"agent.yaml": "steps: 1\n"}


def patch(old, new):
    return f"--- a/agent.yaml\n+++ b/agent.yaml\n@@ -1 +1 @@\n-steps: {old}\n+steps: {new}\n"


def results(path, base=None):
    (source,) = find_sources([path], base)
    return {record.id: judged(record) for record in source.read()}


def outcomes(found):
    return {id: (result.verdict.recoverability, result.verdict.later) for id, result in found.items()}


@pytest.fixture
def series(harness):
    mail = f"From {'a' * 40} Mon Sep 17 00:00:00 2001\nSubject: [PATCH 1/2] Take two\n steps\n\n---\n"
    files = {"9-first": mail + patch(1, 2), "10-second.diff": patch(2, 3).encode("utf-16"), "README.md": "Notes\n"}
    harness.write(BASE | {f"patches/{name}": text for name, text in files.items()})
    return harness.root / "patches"


def test_a_series_is_applied_to_its_base_in_natural_order(harness, series):
    found = results(series, harness.root)
    assert outcomes(found) == {"9-first": ("recoverable", "conflict"), "10-second.diff": ("recoverable", "clean")}
    assert found["9-first"].verdict.message == "Take two steps"


def test_without_a_base_a_patch_is_unknown_and_still_shown(series):
    (result,) = results(series / "9-first").values()
    assert (result.verdict.recoverability, kinds(result)) == ("unknown", ["missing-evidence"])
    assert [effect.address for effect in result.verdict.effects] == ["agent.yaml"] and "+steps: 2" in result.diff


@pytest.mark.parametrize(("text", "kind"), [(patch(7, 2), "missing-evidence"), ("no diff\n", "bad-record")])
def test_what_builds_on_a_patch_that_fails_is_unknown(harness, series, text, kind):
    harness.write({"patches/1.patch": text})
    first, second, _ = results(series, harness.root).values()
    assert kinds(first) == [kind] and "builds on 1.patch" in second.verdict.findings[0].message


def test_the_darwin_godel_machine_tree_follows_each_parent(harness):
    nodes = {"t1": ("initial", 1, 2), "t2": ("initial", 1, 5), "t3": ("t1", 2, 3), "t4": ("gone", 1, 2)}
    harness.write(BASE | {"output/initial/metadata.json": "{}", "output/dgm_metadata.jsonl": '{"generation": 0}\n'})
    for id, (parent, old, new) in nodes.items():
        metadata = {"parent_commit": parent, "problem_statement": f"Summary\n\n# To Implement\n\nTake {new} steps\n"}
        harness.write(
            {f"output/{id}/model_patch.diff": patch(old, new), f"output/{id}/metadata.json": json.dumps(metadata)}
        )
    found = results(harness.root / "output", harness.root)
    assert outcomes(found) == dict.fromkeys(["t1", "t2", "t3"], ("recoverable", None)) | {"t4": ("unknown", None)}
    assert found["t3"].verdict.message == "Take 3 steps" and "Binary" in found["t3"].verdict.not_checked[-1]
    assert set(outcomes(results(harness.root / "output")).values()) == {("unknown", None)}
