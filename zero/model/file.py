"""A model with all that is needed to rebuild it: the content of a model file."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from typing import Any

import torch
from torch import nn
from torch.overrides import TorchFunctionMode

from zero import storage
from zero.config import Config
from zero.env.interface import GameTraits, Interface
from zero.env.space_format import dump_space, load_space
from zero.env.wrappers import WrapperStatistics
from zero.errors import FileError
from zero.model.base import Model
from zero.model.build import build_model
from zero.model.precision import default_dtype
from zero.presets import validate
from zero.storage import Arrays, PathLike


@dataclass
class ModelRecord:
    model: Model
    config: Config
    env_id: str | None
    seed: int
    steps: int = 0
    overrides: tuple[str, ...] = ()  # the settings that differed from the defaults when the run began
    env_name: str | None = None  # of the id or the callable that `env_kwargs` are for
    statistics: WrapperStatistics = field(default_factory=WrapperStatistics)

    def save(self, path: PathLike) -> None:
        storage.write(path, "model", *self.dump())

    def dump(self) -> tuple[dict[str, Any], Arrays]:
        interface, bounds = self.model.interface, Arrays()
        header = {
            "config": self.config.model_dump(),
            "env_id": self.env_id,
            "env_name": self.env_name,
            "seed": self.seed,
            "steps": self.steps,
            "overrides": self.overrides,
            "observation_space": dump_space(interface.observations.space, bounds),
            "action_space": dump_space(interface.actions.space, bounds),
            "masked": interface.masked,
            "predicts_masks": interface.predicts_masks,
            "starts_masked": interface.starts_masked,
            "stuck_above": interface.stuck_above,
            "game": interface.game and asdict(interface.game),
            "custom_encoder": self.model.has_custom_encoder,
        }
        weights = {name: tensor.cpu().numpy() for name, tensor in self.model.state_dict().items()}
        arrays = storage.prefixed("weights", weights) | storage.prefixed("spaces", bounds)
        return header, arrays | storage.prefixed("wrappers", self.statistics.dump())

    @classmethod
    def parse(cls, path: PathLike, header: dict[str, Any], arrays: Arrays, encoder: nn.Module | None) -> ModelRecord:
        with storage.checking(path):
            if bool(header["custom_encoder"]) != (encoder is not None):
                raise FileError(
                    f"{path} was trained with your own encoder. A file holds no code, so pass one: encoder=..."
                    if encoder is None
                    else f"{path} uses the built-in encoder; leave `encoder` out."
                )
            config, bounds = validate(header["config"]), storage.under("spaces", arrays)
            spaces = [load_space(header[name], bounds) for name in ("observation_space", "action_space")]
            game = GameTraits(**header["game"]) if header.get("game") else None
            interface = Interface(spaces[0], spaces[1], config, bool(header["predicts_masks"]), game)
            interface.masked, interface.starts_masked = bool(header["masked"]), bool(header["starts_masked"])
            interface.stuck_above = None if header["stuck_above"] is None else float(header["stuck_above"])
            weights = {name: torch.from_numpy(array) for name, array in storage.under("weights", arrays).items()}
            model = _build(path, interface, config, encoder, weights)
            if not isinstance(header["env_id"], str | None) or min(header["seed"], header["steps"]) < 0:
                raise ValueError("its env_id, seed or steps is not valid")
            overrides = tuple(map(str, header["overrides"]))
            origin = header["env_id"], int(header["seed"]), int(header["steps"]), overrides, header["env_name"]
            return cls(model, config, *origin, WrapperStatistics.parse(storage.under("wrappers", arrays)))


class _NoInitialisation(TorchFunctionMode):
    def __torch_function__(self, func: Callable, types: Any, args: tuple = (), kwargs: dict | None = None) -> Any:
        if getattr(func, "__name__", "").endswith("uniform_"):
            return args[0] if args else (kwargs or {})["tensor"]
        return func(*args, **(kwargs or {}))


def _build(
    path: PathLike,
    interface: Interface,
    config: Config,
    encoder: nn.Module | None,
    weights: dict[str, torch.Tensor],
) -> Model:
    # On the meta device nothing is allocated, so a header is held against the file's weights before it is believed.
    # Nothing is computed or drawn there, for which torch would spend a second importing its compiler.
    with default_dtype(), torch.device("meta"), _NoInitialisation():
        model = build_model(interface, config.model, encoder)
    needed, stored = ({name: (*t.shape, t.dtype) for name, t in d.items()} for d in (model.state_dict(), weights))
    for name in sorted(needed.keys() | stored.keys()):
        if needed.get(name) != stored.get(name):
            source = "the encoder passed and its header" if encoder else "its header"
            raise FileError(
                f"The weights in {path} do not fit {source}: {name} is {stored.get(name)}, not {needed.get(name)}."
            )
        if not weights[name].isfinite().all():
            raise FileError(f"The weights in {path} hold NaN or infinity, at {name}.")
    model.load_state_dict({name: tensor.clone() for name, tensor in weights.items()}, assign=True)
    return model
