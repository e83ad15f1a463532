"""CPU time, beside the peers."""

import subprocess
import sys

from benchmarks.doors import DOORS, door_run
from benchmarks.harness import Cell, Report, figure, share
from benchmarks.peers import botorch_run, vopy_run
from benchmarks.runs import table_run
from benchmarks.suites.bandits import bandit_run


def import_run(seed, statement):
    script = f"import botorch, time; t = time.process_time(); {statement}; print(time.process_time() - t)"
    return {
        "seconds": float(
            subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout
        )
    }


def _nehvi(table, name="qLogNEHVI"):
    return Cell(botorch_run, 4, table=table, name=name, start=38, budgets=[42])


def _milliseconds(*frames):
    return [figure(1000 * runs["seconds"].mean()) for runs in frames]


def _ratio(ours, theirs):
    mine, other = ours["seconds"].mean(), theirs["seconds"].mean()
    return [figure(mine), figure(other), figure(other / mine)]


REPORTS = [
    Report(
        "doors",
        ["Table", "Algorithm", *(f"{door}, ms" for door in DOORS)],
        [
            ([table, name], [Cell(door_run, 3, table=table, algorithm=name, door=door) for door in DOORS])
            for table in ("PK2", "VC")
            for name in ("Challenger", "PSIPS", "PaVeBa", "PaVeBaIH", "PaVeBaDE")
        ],
        _milliseconds,
    ),
    Report(
        "qLogNEHVI",
        ["Our work", "Seconds", "One qLogNEHVI suggestion", "Ratio"],
        [
            *(
                (
                    [f"A suggestion on {table}" + ", reference point at the medians" * bool(where)],
                    [
                        Cell(door_run, 8, table=table, algorithm="Challenger", door="Study"),
                        _nehvi(table, "qLogNEHVI" + where),
                    ],
                )
                for table in ("PK2", "VC")
                for where in ("", " at the medians")
            ),
            *(
                (
                    [f"A COV-BOOST run of {name}, against VC"],
                    [
                        Cell(bandit_run, 20, name="cov_boost", algorithm=name, delta=0.1, share=0.01),
                        _nehvi("VC"),
                    ],
                )
                for name in ("PSIPS", "Challenger")
            ),
        ],
        _ratio,
    ),
    Report(
        "VOPy",
        ["Run on DB", "Our seconds", "VOPy's", "Ratio", "VOPy finished"],
        [
            (
                [f"{name}, {degrees}°"],
                [
                    Cell(
                        table_run,
                        8,
                        table="DB",
                        algorithm=f"{name} paper",
                        cone=degrees,
                        share=0,
                        least=least,
                    ),
                    Cell(vopy_run, 1, table="DB", name=name, degrees=degrees, cap=720),
                ],
            )
            for name, degrees, least in [("PaVeBa", 90, 128), ("PaVeBaIH", 90, 1), ("PaVeBaDE", 45, 1)]
        ],
        lambda ours, theirs: [*_ratio(ours, theirs), share(theirs["finished"])],
    ),
    Report(
        "500 trials",
        ["Table", "Study, ms", "Ax, ms"],
        [
            (
                ["VC"],
                [
                    Cell(
                        door_run, 1, table="VC", algorithm="Challenger", door=door, earlier=500, epsilon=0.02
                    )
                    for door in ("Study", "Ax")
                ],
            )
        ],
        _milliseconds,
    ),
    Report(
        "import",
        ["After `import botorch`", "ms"],
        [
            ([f"`{statement}`"], [Cell(import_run, 3, statement=statement)])
            for statement in ("import botorch_vecopt", "from botorch_vecopt import Study")
        ],
        _milliseconds,
    ),
]
