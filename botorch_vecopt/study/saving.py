"""A study as it is saved."""

from dataclasses import dataclass

import numpy as np

from botorch_vecopt.codec import Storable
from botorch_vecopt.engine.memory import Memory
from botorch_vecopt.engine.records import Records
from botorch_vecopt.inputs.names import Name
from botorch_vecopt.question.question import Question
from botorch_vecopt.study.archive import Archive
from botorch_vecopt.study.pools import Pool

Results = dict[Name, np.ndarray]
"""For each metric, the ``n × 2`` arms and values that were told."""


@dataclass(frozen=True)
class SavedStudy(Storable):
    question: Question
    pool: Pool
    records: Records
    memory: Memory
    archive: Archive

    def results(self, retracted: bool) -> Results:
        """Those in use or shelved, with or without the ``retracted``."""
        results = {}
        for name, column in self.records.columns().items():
            values = column[:, 0]
            results[name] = np.c_[self.records.arms[: len(values)], values][~np.isnan(values)]
        for name, arm, value in self.archive.retracted if retracted else ():
            results[name] = np.vstack([results[name], [arm, value]])
        return results
