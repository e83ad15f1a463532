"""The PaVeBa paper's tables. Here alone, as there, kernels are fitted to the true values."""

from functools import cache

import numpy as np
import torch
from scipy.stats import linregress

from benchmarks.harness import Cell, Report, mean, share
from benchmarks.runs import ALGORITHMS, measure, table_run
from benchmarks.tables import cone_named, load
from botorch_vecopt import Cone, LMCModel, ParetoSetSampling, score

TABLE_2 = {
    ("SNW", 0.1): (654.5, 378.7, 272.4),
    ("DB", 0.1): (304.9, 167.6, 141.8),
    ("SNW", 0.01): (10100.9, 2594.0, 790.0),
    ("DB", 0.01): (2045.3, 308.8, 196.7),
}
TABLES_3_AND_4 = [
    ("PK2", "PaVeBaIH", None, 57.6, 0.95, 50),
    ("VC", "PaVeBaIH", None, 123.9, 0.97, 20),
    ("MAR", "PaVeBaIH", None, 224.4, 0.97, 10),
    ("VC1", "PaVeBaDE", "acute", 91.9, 0.99, 20),
    ("VC1", "PaVeBaDE", "obtuse", 27.6, 1.00, 20),
]
ANGLES = range(10, 171, 5)


@cache
def _told_the_truth(table, latents):
    data = load(table)
    X, Y = torch.tensor(data.pool.to_numpy()), torch.tensor(data.values)
    X = (X - X.amin(0)) / (X.amax(0) - X.amin(0))
    return X, LMCModel(X, Y, torch.full_like(Y, 0.01), num_latents=latents, kernel="rbf", calibrate=False)


def process_run(seed, table, algorithm, cone=None, batch=1):
    values, latents = load(table).values, int(algorithm == "PaVeBaDE")
    (X, known), evaluate = _told_the_truth(table, latents), measure(values, 0.1, seed)

    def model():
        settings = {
            "num_latents": latents,
            "kernel": "rbf",
            "calibrate": False,
            "previous": known,
            "refit": False,
        }
        return LMCModel(X[arms], torch.tensor(Y), torch.tensor(np.full_like(Y, 0.01)), **settings)

    arms = np.random.default_rng(seed).integers(len(X), size=1)
    Y = evaluate(arms)
    sampler = ParetoSetSampling(model(), ALGORITHMS[f"{algorithm} paper"], cone_named(cone), 0.1, seed=seed)
    while len(points := sampler(X, batch)):
        new = (points[:, None] == X).all(-1).int().argmax(1).numpy()
        arms, Y = np.r_[arms, new], np.r_[Y, evaluate(new)]
        sampler.model = model()
    found = score(values, sampler.result().pareto, 0.1, cone_named(cone))
    return {"evaluations": len(arms), "f1": found.f1, "success": found.cover}


def _plain(table, epsilon, degrees, runs):
    return Cell(
        table_run,
        runs,
        table=table,
        algorithm="PaVeBa paper",
        epsilon=epsilon,
        cone=degrees,
        least=256,
        limit=None,
    )


def _summary(runs):
    return [mean(runs["evaluations"], 1), mean(runs["f1"], 3), share(runs["success"])]


def _fit(*frames):
    line = linregress(
        [Cone.from_angle(angle).beta.value ** 2 for angle in ANGLES],
        [runs["evaluations"].mean() for runs in frames],
    )
    return [f"{line.intercept:.0f} + {line.slope:.0f} β²", f"{line.rvalue**2:.3f}"]


_MEASURED = ["Evaluations", "ε-F1", "Right"]
REPORTS = [
    Report(
        "table 2",
        ["Table", "ε", "Angle", "Published", *_MEASURED],
        [
            (
                [table, epsilon, degrees, count],
                [_plain(table, epsilon, degrees, 50 if epsilon == 0.1 else 15)],
            )
            for (table, epsilon), counts in TABLE_2.items()
            for degrees, count in zip((45, 90, 135), counts, strict=True)
        ],
        _summary,
    ),
    Report(
        "tables 3 and 4",
        ["Table", "Algorithm", "Cone", "Published", "Its ε-F1", *_MEASURED],
        [
            (
                [table, name, cone or "orthant", *published],
                [Cell(process_run, runs, table=table, algorithm=name, cone=cone)],
            )
            for table, name, cone, *published, runs in TABLES_3_AND_4
        ],
        _summary,
    ),
    Report(
        "figure 3",
        ["Batch", "IH: evaluations", "ε-F1", "DE: evaluations", "ε-F1"],
        [
            (
                [batch],
                [
                    Cell(process_run, 20, table="PK2", algorithm=name, batch=batch)
                    for name in ("PaVeBaIH", "PaVeBaDE")
                ],
            )
            for batch in (1, 4, 16)
        ],
        lambda *both: [text for runs in both for text in _summary(runs)[:2]],
    ),
    Report(
        "figure 4",
        ["Table", "Mean evaluations", "R²"],
        [(["DB"], [_plain("DB", 0.1, angle, 10) for angle in ANGLES])],
        _fit,
    ),
]
