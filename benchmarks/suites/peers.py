"""Answers at a fixed budget, and stops, beside the peers."""

from benchmarks.harness import Cell, Report, mean, share
from benchmarks.peers import botorch_run, vopy_run
from benchmarks.runs import table_run

TABLES = ["PK2", "SNW", "nmt_sw_en"]


def _scores(runs):
    if "early" in runs:
        return [len(runs), mean(runs["early"].map(lambda early: early[0]["f1"]), 3), mean(runs["f1"], 3)]
    return [len(runs), mean(runs["f1 at 50"], 3), mean(runs["f1 at 100"], 3)]


def _budget_cell(table, name):
    if name == "Challenger":
        return Cell(table_run, 20, table=table, budgets=[50], limit=100, share=0)
    return Cell(botorch_run, 5 if name == "qLogNEHVI" else 2, table=table, name=name)


REPORTS = [
    Report(
        "peers at a budget",
        ["Table", "Method", "Runs", "ε-F1 at 50", "ε-F1 at 100"],
        [
            ([table, name], [_budget_cell(table, name)])
            for table in TABLES
            for name in ("Challenger", "qLogNEHVI", "JES", "MES")
        ],
        _scores,
    ),
    Report(
        "peers that stop",
        ["Table", "Method", "Finished in time", "Evaluations", "ε-F1"],
        [
            ([table, name], [Cell(vopy_run, 1, table=table, name=name)])
            for table in ("DB", "SNW")
            for name in ("ε-PAL", "VOGP")
        ],
        lambda runs: [share(runs["finished"]), mean(runs["evaluations"]), mean(runs["f1"], 3)],
    ),
]
