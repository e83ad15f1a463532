"""How often certificates are wrong on generated tables of ordinary kinds, and on real noise."""

import pandas as pd

from benchmarks.families import FAMILIES, UNSEEN, family_run
from benchmarks.harness import Cell, Report, mean, share
from benchmarks.samples import SAMPLES, sample_run

HELD_OUT = 1000  # The defaults were chosen on the seeds below this.


def _cells(families, runs, **settings):
    return [Cell(family_run, runs, family=family, offset=HELD_OUT, **settings) for family in families]


def _outcomes(*frames):
    runs = pd.concat(frames)
    wrong = share(runs["wrong"] & runs["foreseeable"])
    if exempt := (runs["wrong"] & ~runs["foreseeable"]).sum():
        wrong += f", and {exempt} that saw no disaster"
    return [share(runs["certified"]), wrong, f"{runs['evaluations'].median():,.0f}"]


def _by_family(name, families, runs):
    rows = [([family], _cells([family], runs)) for family in families]
    return Report(name, ["Family", *_HEADER], [*rows, (["**All**"], _cells(families, runs))], _outcomes)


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
    _by_family("families", FAMILIES, 100),
    _by_family("unseen kinds", UNSEEN, 40),
    Report(
        "other risks",
        ["δ", *_HEADER],
        [([delta], _cells(FAMILIES, 5, delta=delta)) for delta in (0.2, 0.01)],
        _outcomes,
    ),
    Report(
        "samples",
        ["Table", "Certified", "Wrong", "Evaluations", "Of which failed"],
        [([name], [Cell(sample_run, 40 if name == "diabetes" else 10, name=name)]) for name in SAMPLES],
        _samples,
    ),
]
