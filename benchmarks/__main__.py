"""Runs benchmark suites, and writes their tables into docs/benchmarks.md. An interrupted run resumes."""

import argparse
import importlib
import logging
import os
import warnings
from pathlib import Path

SUITES = [
    "ordinary",
    "calibration",
    "decisions",
    "counts",
    "peers",
    "bandits",
    "experiments",
    "campaigns",
    "paper",
    "spaces",
    "speed",
    "scale",
]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="+", choices=SUITES)
    parser.add_argument("--tables", nargs="+", help="only these of the suites' tables, by their names")
    parser.add_argument("--data", help="the folder of benchmark tables (default: ../shared/data)")
    parser.add_argument("--quick", action="store_true", help="one run a cell, printed and not written")
    parser.add_argument("--fresh", action="store_true", help="forget these suites' earlier runs")
    parser.add_argument("--minutes", type=float, default=float("inf"), help="start no run after this long")
    parser.add_argument("--processes", type=int, default=1)
    options = parser.parse_args()
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")
    if options.data:
        os.environ["VECOPT_DATA"] = options.data

    from benchmarks.harness import collect  # NumPy reads the thread counts when it is imported.

    suites = [importlib.import_module(f"benchmarks.suites.{name}") for name in options.suites]
    reports = [report for suite in suites for report in suite.REPORTS]
    if options.tables:
        reports = [report for report in reports if report.name in options.tables]
    cells = [cell for report in reports for cell in report.cells]
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    for cell in cells:
        cell.runs = 1 if options.quick else cell.runs
        if options.fresh:
            cell.path.unlink(missing_ok=True)
    collect(cells, options.processes, options.minutes, isolated="scale" in options.suites)
    for report in reports:
        print(f"\n{report.name}\n{report.render()}")
        if not options.quick:
            report.write(Path(__file__).parents[1] / "docs" / "benchmarks.md")


if __name__ == "__main__":
    main()
