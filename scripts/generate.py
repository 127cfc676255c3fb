"""Write the files that follow from others: the shipped configs' digests, and the manual's tables of config keys."""

from __future__ import annotations

import json
from pathlib import Path

from hsd.data.augmentation.recipes import Augmentation
from hsd.engine.config.files import DIGESTS, SHIPPED, digest, read_yaml
from hsd.engine.config.keys import RUN_SETTINGS, THEIRS
from hsd.modeling import Architecture
from hsd.settings import Setting, declarations

MANUAL = Path(__file__).parents[1] / "docs/config.md"
MARK = "<!-- scripts/generate.py writes what follows. -->\n"


def digests() -> str:
    """Of the configs that are listed. To ship a new one, add its name to the list."""
    names = sorted(json.loads(DIGESTS.read_bytes()))
    return json.dumps({name: digest(read_yaml(SHIPPED / f"{name}.yaml")) for name in names}, indent=0) + "\n"


def manual() -> str:
    ours = [setting for setting in RUN_SETTINGS if setting.default is not THEIRS]
    theirs = [setting for setting in RUN_SETTINGS if setting.default is THEIRS]
    additions = "".join(f"| `{setting.key}` | {setting.meaning} |\n" for setting in theirs if setting.meaning)
    unchanged = ", ".join(sorted(f"`{setting.key}`" for setting in theirs if not setting.meaning))
    return (
        MANUAL.read_text("utf-8").partition(MARK)[0]
        + MARK
        + _table("The model", list(declarations(Architecture)))
        + _table("Augmentation", list(declarations(Augmentation)))
        + _table("The run", ours)
        + f"\n## Detectron2's keys\n\n| Key | What HSD adds |\n| --- | --- |\n{additions}"
        + f"\nThese are read as in Detectron2: {unchanged}.\n"
    )


def _table(title: str, settings: list[Setting]) -> str:
    rows = "".join(f"| `{setting.key}` | `{setting.default!r}` | {setting.meaning} |\n" for setting in settings)
    return f"\n## {title}\n\n| Key | Default | Meaning |\n| --- | --- | --- |\n{rows}"


if __name__ == "__main__":
    DIGESTS.write_text(digests(), "utf-8")
    MANUAL.write_text(manual(), "utf-8")
