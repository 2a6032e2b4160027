"""AlphaZero's network (Silver et al. 2018): a policy and a value, for a search that has the game's own rules."""

from collections.abc import Sequence

from torch import Tensor

from zero.config import ModelConfig
from zero.model.encoders import ObservationEncoder
from zero.model.predictor import Prediction, Predictor, Unrolled
from zero.model.tower import Tower


class PolicyValueModel(Predictor):
    """A memory holds the game's moves so far, and then -1s. From those the rules can build the position."""

    def _add_body(self, encoder: ObservationEncoder, config: ModelConfig) -> None:
        self.encoder, self.tower = encoder, Tower(config)
        leaves = self.interface.observations.leaves
        self._moves = [leaf.kind for leaf in leaves].index("moves")
        self.memory_size = leaves[self._moves].space.shape[0]

    def judge(self, observation: Sequence[Tensor]) -> Prediction:
        return self.predict(self.tower(self.encoder(observation)))

    def observe(
        self, memory: Tensor, action: Tensor, step: Tensor, observation: Sequence[Tensor]
    ) -> tuple[Tensor, Prediction]:
        return observation[self._moves].float(), self.judge(observation)

    def unroll(self, observation: Sequence[Tensor], action: Tensor, step: Tensor) -> Unrolled:
        return Unrolled(self.predict(self.summarise([leaf[:, :-1] for leaf in observation], action, step)), None)

    def summarise(self, observation: Sequence[Tensor], action: Tensor, step: Tensor) -> Tensor:
        return self.tower(self.encoder([leaf.flatten(0, 1) for leaf in observation]))

    def fit(self, observation: Sequence[Tensor], acted: Tensor) -> None:
        self.encoder.fit(observation)
