"""How often certificates are wrong on generated tables of ordinary kinds, and on real noise."""

import pandas as pd

from benchmarks.families import FAMILIES, family_run
from benchmarks.harness import Cell, Report, mean, share
from benchmarks.samples import SAMPLES, sample_run

HELD_OUT = 1000  # The defaults were chosen on the seeds below this.


def _cells(families, runs, **settings):
    return [Cell(family_run, runs, family=family, offset=HELD_OUT, **settings) for family in families]


def _outcomes(*frames):
    runs = pd.concat(frames)
    return [share(runs["certified"]), share(runs["wrong"]), f"{runs['evaluations'].median():,.0f}"]


def _samples(runs):
    failed = runs["failures"].sum() / runs["evaluations"].sum()
    return [
        share(runs["certified"]),
        share(runs["wrong"]),
        mean(runs["evaluations"]),
        f"{failed:.0%}" if failed else "",
    ]


_HEADER = ["Certified", "Wrong", "Median evaluations"]
REPORTS = [
    Report(
        "families",
        ["Family", *_HEADER],
        [*(([family], _cells([family], 100)) for family in FAMILIES), (["**All**"], _cells(FAMILIES, 100))],
        _outcomes,
    ),
    Report(
        "other risks",
        ["δ", *_HEADER],
        [([delta], _cells(FAMILIES, 15, delta=delta)) for delta in (0.2, 0.01)],
        _outcomes,
    ),
    Report(
        "samples",
        ["Table", "Certified", "Wrong", "Evaluations", "Of which failed"],
        [([name], [Cell(sample_run, 20, name=name)]) for name in SAMPLES],
        _samples,
    ),
]
