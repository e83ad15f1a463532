"""How a run's answer developed."""

from dataclasses import replace

import numpy as np
import pandas as pd

from botorch_vecopt.algorithms.confidence import assess
from botorch_vecopt.study.engine import Engine, Memory


def history(engine: Engine, points: int) -> pd.DataFrame:
    """Judge the first rows of the data alone, for up to ``points`` lengths."""
    ledger, rows = engine.ledger, []
    replay = Engine(engine.problem, engine.space, memory=Memory(engine.resolution))
    for end in np.unique(np.linspace(0, ledger.count, points + 1)[1:].round().astype(int)):
        new = slice(replay.ledger.count, end)
        replay.tell(ledger.arms[new], ledger.values[new], ledger.errors[new])
        if replay.informed:
            view = replay.view(refit=True)
            replay.memory = replace(replay.memory, fit=view.fit)
            assessment = assess(view.situation, None)
            rows.append((end, assessment.confidence, len(assessment.guess.places)))
    return pd.DataFrame(rows, columns=["evaluations", "confidence", "answer_size"])
