"""What a checkpoint holds besides the model: the learner's state, and each rank's own."""

from typing import Any

from zero import ranks, storage
from zero.policy.learner import Learner
from zero.storage import Arrays
from zero.worker.collector import Collector
from zero.worker.run_dir import Pieces, RunDir

Part = tuple[dict[str, Any], Arrays]  # of one rank


class Checkpoints:
    """Each rank writes its replay, and rank 0 then writes the one state file that makes them count.

    Rank 0's part lies at the top of that file, and the others' under `ranks`. A run can go on with more or fewer
    ranks: a new one starts empty, and the part of one that is absent is kept until it returns.
    """

    def __init__(self, run: RunDir, collector: Collector, learner: Learner, own_arrays: Arrays):
        """`own_arrays` are further arrays of this rank, to store or to fill."""
        self.run, self.collector, self.learner, self._own_arrays = run, collector, learner, own_arrays
        self._pieces: Pieces = []
        self._absent: list[Part] = []

    def save(self, model: Part, schedule: dict[str, Any]) -> None:
        collector, (values, episodes) = self.collector, self.collector.state()
        pieces = self.run.save_replay(collector.buffer, ranks.own(), self._pieces)
        own: dict[str, Any] = {"collector": values, "rng": collector.rng.bit_generator.state, "replay": pieces}
        parts = ranks.gather((own, storage.prefixed("collector", episodes) | self._own_arrays)) + self._absent
        if ranks.own() == 0:
            header = model[0] | own | {"schedule": schedule, "ranks": [theirs for theirs, _ in parts[1:]]}
            arrays = model[1] | parts[0][1] | storage.prefixed("optimizer", self.learner.state())
            for rank, (_, theirs) in enumerate(parts[1:], 1):
                arrays |= storage.prefixed(f"ranks/{rank}", theirs)
            self.run.commit(header, arrays, [theirs["replay"] for theirs, _ in parts])
            with self.run.copy_for_reading():
                storage.write(self.run.latest, "model", *model)
        ranks.gather(None)  # so that no rank writes a piece while rank 0 is deleting, or reads a model too soon
        self._pieces = pieces

    def restore(self, header: dict[str, Any], arrays: Arrays) -> None:
        shared = {name: array for name, array in arrays.items() if name not in self._own_arrays}
        self.learner.restore(storage.under("optimizer", shared))
        others = enumerate(header.get("ranks", []), 1)
        parts = [(header, arrays), *((theirs, storage.under(f"ranks/{rank}", arrays)) for rank, theirs in others)]
        self._absent = parts[ranks.launched() :]
        if ranks.own() < len(parts):
            own, arrays = parts[ranks.own()]
            self.collector.rng.bit_generator.state, self._pieces = own["rng"], own["replay"]
            for name, array in self._own_arrays.items():
                array[:] = arrays[name]
            self.run.read_replay(self.collector.buffer, ranks.own(), self._pieces)
            self.collector.restore(own["collector"], storage.under("collector", arrays))
