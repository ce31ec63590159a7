"""YAML drifts by key and item, and is compared by value."""

from __future__ import annotations

import yaml

from evoundo.model.draw import Draw
from evoundo.resources.files.formats.yaml.outline import yaml_outline
from evoundo.resources.files.formats.yaml.parsers import LOADER, check_yaml
from evoundo.resources.files.formats.yaml.values import read_yaml
from evoundo.resources.files.oracle.format import Dialect, FormatOracle


def _resaved(texts: list[str], draw: Draw) -> list[str]:
    if any("#" in text for text in texts):
        return texts
    dumper, indent = getattr(yaml, "CSafeDumper", yaml.SafeDumper), draw.pick([4, 2, 3])
    try:
        return [
            str(yaml.emit(yaml.parse(text, LOADER), Dumper=dumper, indent=indent, width=1 << 20, allow_unicode=True))
            for text in texts
        ]
    except yaml.YAMLError:  # libyaml writes only what it can read, which is not all of YAML 1.2
        return texts


ORACLE = FormatOracle(
    dialect=Dialect(check_yaml, yaml_outline, "{}: {}", "{}: {}", dash="- ", comment_at_end=True),
    values=read_yaml,
    new_file="{}: 1\n",
    comment_line="# {}",
    resaved=_resaved,
)
