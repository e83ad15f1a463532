"""Large pools, many results, many objectives and facets, and large batches. Each run has its own process."""

import resource
import time

import numpy as np

from benchmarks.harness import Cell, Report, figure
from benchmarks.runs import ALGORITHMS, measure
from benchmarks.tables import made
from botorch_vecopt import Cone, Study


def scale_run(
    seed, algorithm="Challenger", arms=10_000, objectives=3, distinct=60, replicates=0, facets=0, batch=1
):
    data, generator = made("smooth", seed, arms, objectives), np.random.default_rng(seed)
    cone = (
        Cone(
            np.eye(objectives)[np.arange(facets) % objectives]
            + generator.uniform(0, 0.3, (facets, objectives))
        )
        if facets
        else None
    )
    # The tolerance is far enough below the noise that no run ends.
    epsilon = 0.5 / np.sqrt(distinct + replicates)
    study = Study(
        data.pool,
        objectives,
        epsilon,
        cone,
        algorithm=ALGORITHMS[algorithm],
        noise_std=0.3,
        max_evaluations=10**6,
        seed=seed,
    )
    evaluate = measure(data.values, 0.3, seed)
    asked = np.arange(distinct + replicates) % distinct
    seconds = []
    for _ in range(5):
        start = time.process_time()
        study.tell(asked, evaluate(asked))
        asked = study.ask(batch)
        seconds.append(time.process_time() - start)
    start = time.process_time()
    study.result()
    return {
        "first": seconds[0],
        "later": np.mean(seconds[1:]),
        "result": time.process_time() - start,
        "memory": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20,
    }


CASES = {
    "10,000 arms": {},
    "100,000 arms": {"arms": 100_000},
    "1,000,000 arms": {"arms": 1_000_000},
    "100,000 arms, PSIPS": {"arms": 100_000, "algorithm": "PSIPS"},
    "100,000 arms, PaVeBaIH": {"arms": 100_000, "algorithm": "PaVeBaIH"},
    "100,000 arms, PaVeBaDE": {"arms": 100_000, "algorithm": "PaVeBaDE"},
    "2,000 distinct arms": {"distinct": 2000},
    "100,000 replicates": {"replicates": 100_000},
    "10 objectives and 1,000 arms": {"objectives": 10, "arms": 1000},
    "6 objectives": {"objectives": 6},
    "20 facets": {"facets": 20},
    "6 objectives and 20 facets": {"objectives": 6, "facets": 20},
    "batches of 64": {"batch": 64},
}
REPORTS = [
    Report(
        "scale",
        ["Case", "First ask, s", "Later asks, s", "`result()`, s", "Peak GB"],
        [([name], [Cell(scale_run, 1, **settings)]) for name, settings in CASES.items()],
        lambda runs: [figure(runs[column].mean()) for column in ("first", "later", "result", "memory")],
    )
]
