"""Write settings.md from the typed settings."""

from pathlib import Path

from zero import presets
from zero.config import Config

PAGE = Path(__file__).with_name("settings.md")
INTRODUCTION = """# Settings

Pass settings as `config={"ppo": {"clip_ratio": 0.1}}`, as `config={"ppo.clip_ratio": 0.1}`, or on the command line as
`--set ppo.clip_ratio=0.1`. An unknown key, a value out of range or a setting of the other mode is an error.
`replay` belongs to search mode and `ppo` to PPO mode; `search` applies wherever an agent plans.

`make docs` writes this page from `zero/config.py`.

| Setting | Default | In PPO mode | Meaning |
|---|---|---|---|
"""


def page() -> str:
    ppo, lines = dict(presets.flatten(presets.resolve("unizero_ppo"))), []
    for name, default in presets.flatten(Config()):
        section, _, key = name.rpartition(".")
        fields = type(getattr(Config(), section)).model_fields if section else Config.model_fields
        other = f"`{ppo[name]!r}`" if ppo[name] != default else ""
        lines.append(f"| `{name}` | `{default!r}` | {other} | {fields[key].description} |\n")
    return INTRODUCTION + "".join(lines)


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
