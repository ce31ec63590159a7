import importlib
import sys

import pytest

import evoundo

IMPORTS = {
    "gepa": "gepa.strategies.acceptance",
    "hermes": "hermes_constants",
    "mcp": "mcp.server",
    "mini-swe-agent": "minisweagent.environments.local",
}


@pytest.mark.parametrize("extra", IMPORTS)
def test_a_missing_extra_is_named_with_the_way_to_install_it(monkeypatch, extra):
    module = f"evoundo.integrations.{extra.replace('-', '_')}"
    monkeypatch.setitem(sys.modules, IMPORTS[extra], None)
    monkeypatch.delitem(sys.modules, module, raising=False)
    with pytest.raises(evoundo.MachineError, match=rf"pip install '\.\[{extra}\]'"):
        importlib.import_module(module)
