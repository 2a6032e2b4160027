"""Write settings.md from the typed settings."""

from pathlib import Path

from zero import presets
from zero.config import Config
from zero.sizes import Traits

PAGE = Path(__file__).with_name("settings.md")
INTRODUCTION = """# Settings

Pass settings as `config={"ppo": {"clip_ratio": 0.1}}`, as `config={"ppo.clip_ratio": 0.1}`, or on the command line as
`--set ppo.clip_ratio=0.1`. An unknown key, a value out of range or a setting that the others leave without effect is
an error, as is one for images or sampled actions where there are none.
`ppo` belongs to PPO mode and `replay` to all else; `search` applies wherever an agent plans, `critic` wherever it
learns Q from replay, and `actor` where a policy learns from that Q.

A schedule is `[first, last]`, a straight line over the budget, or `[first, last, share]`, which reaches `last` after
that share of it.

A config of LightZero's, with its `env` and `policy` sections, is taken too: the keys that mean one of these settings
are translated, and a warning names the others.

`make docs` writes this page from `zero/config.py`, `zero/presets.py` and `zero/sizes.py`.

| Setting | Default | Meaning |
|---|---|---|
"""
LAYERS = """
## Presets

These change the defaults above. The last two rows come first where they apply, then the `algo`, then your settings.

| Preset | Settings |
|---|---|
"""
SIZES = """
## Sizes

Where `unizero` or `efficientzero` has [critics](unizero.md) in search mode, its spaces change the defaults further.
Your settings still come last. Of an image, the replay keeps 1 GB, within 20,000 and 200,000 steps. The warm-up is 1,000
steps for each continuous dimension, up to 2,500, and a vector of over 48 features has a width of 128. With over 512
discrete choices every algorithm's `replay.ratio` falls in proportion, to an eighth at the least.

| For example | Settings |
|---|---|
"""
EXAMPLES = {
    "A vector, and 6 continuous dimensions": Traits("vector", 24, 96, 6, 0, False, False),
    "A vector, and 16 actions": Traits("vector", 3, 12, 0, 16, False, False),
    "Categories, and 16 actions": Traits("other", 1, 8, 0, 16, False, False),
    "A grid, and 5 actions": Traits("grid", 400, 400, 0, 5, False, True),
    "An image of 84x84x4 bytes, and 6 actions": Traits("image", 28_224, 28_224, 0, 6, False, True),
}


def changes(config: Config) -> str:
    defaults = dict(presets.flatten(Config()))
    return ", ".join(f"`{name}={value!r}`" for name, value in presets.flatten(config) if value != defaults[name])


def page() -> str:
    defaults, text = dict(presets.flatten(Config())), INTRODUCTION
    del defaults["algo"]  # an argument
    for name, default in defaults.items():
        section, _, key = name.rpartition(".")
        fields = type(getattr(Config(), section)).model_fields if section else Config.model_fields
        text += f"| `{name}` | `{default!r}` | {fields[key].description} |\n"
    layers = {f"`{algo}`": layer for algo, layer in presets.PRESETS.items() if layer}
    text += LAYERS
    for label, layer in (layers | {"A game of two players": presets.SELF_PLAY, "PPO mode": presets.PPO_MODE}).items():
        text += f"| {label} | {changes(presets.validate(layer))} |\n"
    text += SIZES
    for label, traits in EXAMPLES.items():
        text += f"| {label} | {changes(presets.resolve('unizero', traits=traits))} |\n"
    return text


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
