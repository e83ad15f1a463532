"""How often certified answers are right."""

import pandas as pd

from benchmarks.harness import Cell, Report, mean, share
from benchmarks.runs import table_run
from benchmarks.tables import FUNCTIONS, MADE, MEASURED, PAPER

DEAR = {"VC": 20, "MAR": 20, "nmt_sw_en": 10, "edbo_yield_cost": 6}
CONES = [("DB", 45), ("DB", 135), ("PK2", 45), ("VC1", "acute"), ("VC1", "obtuse")]


def default_cell(table, **settings):
    """100 runs or more of the cheapest tables, and fewer of the others."""
    cheap = table in ("PK2", "SNW") or (table == "DB" and "cone" not in settings)
    return Cell(
        table_run,
        200 if table == "DB" and not settings else 100 if cheap else DEAR.get(table, 40),
        table=table,
        **settings,
    )


def _outcomes(runs):
    return [share(runs["certified"] & runs["success"]), mean(runs["evaluations"]), runs["evaluations"].max()]


def _early(runs):
    early = pd.DataFrame([answer for answers in runs["early"] for answer in answers])
    return [
        share(early["error"] <= early["achieved"]),
        f"{early['achieved'].median():.2f}",
        f"{early['error'].median():.2f}",
    ]


_CASES = [(table, {}) for table in (*PAPER, *MEASURED, *FUNCTIONS, *MADE) if table != "dye_lasers"]
_CASES += [(table, {"cone": cone}) for table, cone in CONES]

REPORTS = [
    Report(
        "success",
        [
            "Table",
            "Cone",
            "σ = 0.1: certified and right",
            "Evaluations",
            "Most",
            "σ = 0: certified and right",
            "Evaluations",
            "Most",
        ],
        [
            (
                [table, settings.get("cone", "orthant")],
                [default_cell(table, **settings), default_cell(table, noise=0, **settings)],
            )
            for table, settings in _CASES
        ],
        lambda noisy, exact: _outcomes(noisy) + _outcomes(exact),
    ),
    Report(
        "stated and observed",
        ["Table", "σ", "δ", "Mean confidence stated", "Right", "Evaluations"],
        [
            (
                [table, noise.get("noise", 0.1), delta.get("delta", 0.05)],
                [default_cell(table, **noise, **delta)],
            )
            for table, noise in [
                ("DB", {}),
                ("PK2", {}),
                ("plateau", {"noise": 0}),
                ("heavy_tails", {"noise": 0}),
            ]
            for delta in ({"delta": 0.2}, {}, {"delta": 0.01})
        ],
        lambda runs: [f"{runs['confidence'].mean():.3f}", share(runs["success"]), mean(runs["evaluations"])],
    ),
    Report(
        "early tolerance",
        ["Table", "σ", "Within `achieved_epsilon`", "Median stated", "Median true"],
        [
            ([table, noise], [Cell(table_run, 20, table=table, noise=noise, budgets=[15, 30], limit=30)])
            for table in ("DB", "PK2", "SNW", "nmt_sw_en", "steps", "heavy_tails")
            for noise in (0.1, 0)
        ],
        _early,
    ),
]
