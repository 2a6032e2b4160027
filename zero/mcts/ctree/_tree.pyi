from typing import Any

import numpy as np
from numpy.typing import NDArray

from zero.mcts.records import Root, Step
from zero.mcts.rules import PUCT, Gumbel

_Ints = NDArray[np.int64]
_Floats = NDArray[np.float32]

class Tree:
    @staticmethod
    def gumbel(root: Root, rule: Gumbel, seed: object) -> Tree: ...
    @staticmethod
    def puct(root: Root, rule: PUCT, seed: object) -> Tree: ...
    def select(self) -> tuple[NDArray[Any], _Ints] | None: ...
    def expand(self, step: Step) -> None: ...
    def finish(self) -> tuple[_Ints, _Ints, _Floats, _Floats, _Floats]: ...
    def principal_line(self, root: int, first: int) -> list[int]: ...
