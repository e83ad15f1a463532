"""Evaluations, beside the PaVeBa paper's."""

from benchmarks.harness import Cell, Report, mean, share
from benchmarks.runs import table_run
from benchmarks.suites.calibration import default_cell

# The paper's evaluations and ε-F1, and the budget at which that ε-F1 is the aim.
PUBLISHED = {
    "DB": (167.6, 0.95, 42),
    "PK2": (57.6, 0.95, 29),
    "SNW": (378.7, 0.98, 95),
    "VC": (123.9, 0.97, 41),
    "MAR": (224.4, 0.97, 75),
}

REPORTS = [
    Report(
        "counts",
        [
            "Table",
            "Paper: evaluations",
            "ε-F1",
            "Our budget",
            "ε-F1 there",
            "Certified stop",
            "Answer ÷ Pareto set",
        ],
        [
            ([table, *row], [Cell(table_run, 30, table=table, limit=row[2]), default_cell(table)])
            for table, row in PUBLISHED.items()
        ],
        lambda early, runs: [mean(early["f1"], 3), mean(runs["evaluations"]), mean(runs["size"], 2)],
    ),
    Report(
        "other algorithms",
        ["Table", "Algorithm", "Certified and right", "Evaluations"],
        [
            (
                [table, name],
                [Cell(table_run, runs // (1 + 2 * (name == "PSIPS")), table=table, algorithm=name)],
            )
            for table, runs in [("DB", 100), ("PK2", 60)]
            for name in ("PaVeBaIH", "PaVeBaDE", "PSIPS")
        ],
        lambda runs: [share(runs["certified"] & runs["success"]), mean(runs["evaluations"])],
    ),
    Report(
        "theorem",
        ["Table", "ε", "Certified, and Definition 1 met", "Evaluations"],
        [
            (
                ["DB", epsilon],
                [
                    Cell(
                        table_run,
                        runs,
                        table="DB",
                        algorithm="PaVeBa",
                        epsilon=epsilon,
                        guarantee="contain",
                        least=256,
                        limit=10**6,
                    )
                ],
            )
            for epsilon, runs in [(0.1, 6), (0.4, 60)]
        ],
        lambda runs: [share(runs["certified"] & runs["contain"]), mean(runs["evaluations"])],
    ),
]
