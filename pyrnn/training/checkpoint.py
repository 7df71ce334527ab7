"""Saves a run as it goes, so that one that is killed resumes to the same bits."""

import hashlib
import json
import time
from pathlib import Path
from typing import Any

import numpy as np

from pyrnn import storage
from pyrnn.data.batches import Dataset
from pyrnn.data.shards import Shards
from pyrnn.native import Array
from pyrnn.predictor import Predictor

PAUSE = 5.0  # seconds between saves within an epoch
OVERHEAD = 0.05  # the share of the time that saving may take


class Checkpoint:
    """A file in the format of a model's. With several ranks, the first reads and writes it."""

    def __init__(self, path: storage.PathLike, shards: Shards) -> None:
        self.path, self.shards = Path(path), shards
        found = storage.read(self.path) if self.shards.own == 0 and self.path.exists() else None
        self.saved = self.shards.gather("the checkpoint", found)[0]
        if self.saved is not None and "run" not in self.saved[0]:
            raise ValueError(f"{path} is a saved model, not a checkpoint; choose another path, so that it is not lost")
        self._identity: dict[str, Any] = {}
        self._last_save, self._cost = time.monotonic(), 0.0

    @property
    def seed(self) -> int | None:
        """Of the saved run, which goes on with it unless `random_state` is a number."""
        return None if self.saved is None else int(self.saved[0]["identity"]["seed"])

    def bind(
        self, seed: int, description: dict[str, Any], predictor: Predictor, datasets: list[Dataset | None]
    ) -> None:
        """Says which run this is, and refuses a file from another."""
        settings = {"class": description["class"], **description["options"], "seed": seed}
        del settings["verbose"], settings["random_state"]
        digest = hashlib.sha256(storage.encode({part: description[part] for part in ("inputs", "head")}, {}))
        for data in filter(None, datasets):
            columns = data.inputs.columns.values()
            for batch in predictor.batches(data.inputs.lengths):
                for array in (part for column in (*columns, data.targets) for part in column.take(batch)):
                    digest.update(np.ascontiguousarray(array).data)
            for extra in (data.weights, *(getattr(column, "features", None) for column in columns)):
                digest.update(b"" if extra is None else extra.tobytes())
        self._identity = json.loads(
            json.dumps(settings | {"the data": self.shards.gather("the data", digest.hexdigest())})
        )
        if self.saved is not None:
            earlier = self.saved[0]["identity"]
            if changed := [name for name in self._identity | earlier if self._identity.get(name) != earlier.get(name)]:
                raise ValueError(
                    f"{self.path} is from another run: {', '.join(changed)} changed; delete it to start afresh"
                )

    def is_due(self, epoch_ended: bool) -> bool:
        return self.shards.gather(
            "saving", time.monotonic() - self._last_save >= max(self._cost / OVERHEAD, 0 if epoch_ended else PAUSE)
        )[0]

    def write(self, run: dict[str, Any], arrays: dict[str, Array]) -> None:
        started = time.monotonic()
        if self.shards.own == 0:
            storage.write(self.path, {"identity": self._identity, "run": run}, arrays)
        self._last_save = time.monotonic()
        self._cost = self._last_save - started
