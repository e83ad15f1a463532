"""Short lists: their regret beside the peers', what is stated of it, its certificate, and the forecast."""

from itertools import pairwise

import numpy as np
import pandas as pd

from benchmarks.harness import Cell, Report, figure, mean, share
from benchmarks.regret import PROBABILITY_EDGES, forecast_run, list_run, peer_run, probability_run, stop_run

MEASURED = ["SNW", "noc", "nmt_sw_en", "edbo_yield_cost"]
GENERATED = ["own_effects", "no_noise", "rounding", "skewed_noise", "floors", "constraints"]
PEERS = ["qLogNEHVI", "qLogNEI"]
CONES = ["trade-offs", "orthant"]
BUDGETS = 30, 60, 120


def _lists(table, cone):
    return Cell(list_run, 12 if (table in MEASURED and cone == CONES[0]) else 5, table=table, cone=cone)


def _against(tables, cone):
    peers = [
        Cell(peer_run, 6 if cone == CONES[0] else 2, table=t, name=name, cone=cone)
        for name in PEERS
        for t in tables
    ]
    return [*(_lists(table, cone) for table in tables), *peers]


def _regrets(*frames):
    """Ours and each peer's: the mean over tables, and its standard error."""
    groups = np.array([[runs["true at 60"].mean(), runs["true at 60"].sem()] for runs in frames]).reshape(
        3, -1, 2
    )
    means, errors = groups[..., 0].mean(1), np.linalg.norm(groups[..., 1], axis=1) / groups.shape[1]
    return [
        *(f"{m:.2f} ± {e:.2f}" for m, e in zip(means, errors, strict=True)),
        f"{means[0] / means[1:].min():.2f}",
    ]


def _honesty(*frames):
    runs, columns = pd.concat(frames), []
    for budget in BUDGETS:
        true, stated, bound = (runs[f"{name} at {budget}"] for name in ("true", "stated", "bound"))
        listed = np.isfinite(true) & np.isfinite(bound)
        ratios = [figure(part[listed].sum() / true[listed].sum()) for part in (stated, bound)]
        columns.append(f"{ratios[0]}; {ratios[1]}; {share(true <= bound + 1e-9)}")
    return columns


def _stops(*frames):
    regret, cover = frames[::2], frames[1::2]
    logs = [np.log(a["evaluations"] / b["evaluations"]).mean() for a, b in zip(regret, cover, strict=True)]
    regret, cover = pd.concat(regret), pd.concat(cover)
    right = share(regret["certified"] & regret["right"])
    return [
        right,
        mean(regret["evaluations"]),
        mean(regret["size"], 1),
        mean(cover["evaluations"]),
        f"{np.exp(np.mean(logs)):.2f}",
    ]


def _stop_cells(tables, cone, runs):
    return [
        Cell(stop_run, count, table=table, cone=cone, guarantee=each)
        for table in tables
        for each, count in zip(("regret", "cover"), runs, strict=True)
    ]


def _forecasts(*frames):
    runs = pd.concat(frames).query("not finished")
    held = (runs["low"] <= runs["stop"]) & (runs["stop"] <= runs["high"])
    ratio = runs["high"] / runs["low"]
    return [
        share(held),
        figure(ratio.median()),
        share(ratio <= 8),
        figure(runs["seconds"].median()),
        figure(runs["seconds"].max()),
    ]


def _probabilities(*frames):
    arms, stated, optimal = (
        np.sum([*pd.concat(frames)[name]], axis=0) for name in ("arms", "stated", "optimal")
    )
    return [f"{s / max(n, 1):.3f}; {o:.0f}/{n:,.0f}" for n, s, o in zip(arms, stated, optimal, strict=True)]


REPORTS = [
    Report(
        "regret at 60",
        ["Table", "Cone", "Ours", *PEERS, "Ratio to the better"],
        [
            *(([table, CONES[0]], _against([table], CONES[0])) for table in MEASURED),
            *((["All four", cone], _against(MEASURED, cone)) for cone in CONES),
        ],
        _regrets,
    ),
    Report(
        "stated regret",
        ["Tables", "Cone", *(f"At {budget}" for budget in BUDGETS)],
        [
            *(
                ([kind, cone], [_lists(table, cone) for table in tables])
                for kind, tables in [("Measured", MEASURED), ("Generated", GENERATED)]
                for cone in CONES
            ),
            (["All", "both"], [_lists(table, cone) for table in MEASURED + GENERATED for cone in CONES]),
        ],
        _honesty,
    ),
    Report(
        "regret stop",
        ["Tables", "Cone", "Certified and right", "Evaluations", "Arms listed", '"cover"', "Ratio"],
        [
            *(([table, CONES[0]], _stop_cells([table], CONES[0], (6, 3))) for table in MEASURED[:3]),
            (["SNW and noc", CONES[1]], _stop_cells(MEASURED[:2], CONES[1], (6, 3))),
            *((["Generated", cone], _stop_cells(GENERATED, cone, (10, 5))) for cone in CONES),
        ],
        _stops,
    ),
    Report(
        "forecast",
        ["Tables", "Guarantee", "Range held", "Median high ÷ low", "Within 8", "Median seconds", "Most"],
        [
            (
                [kind, each],
                [Cell(forecast_run, runs, table=table, guarantee=each, cone=cone) for table in tables],
            )
            for kind, tables, runs in [("Measured", MEASURED[:3], 3), ("Generated", GENERATED, 5)]
            for each, cone in [("cover", CONES[0]), ("regret", CONES[1])]
        ],
        _forecasts,
    ),
    Report(
        "pareto probability",
        [
            "σ",
            *(f"{low} to {high}" for low, high in pairwise(PROBABILITY_EDGES)),
        ],
        [
            ([noise], [Cell(probability_run, 4, table=table, noise=noise) for table in MEASURED])
            for noise in (0, 0.1)
        ],
        _probabilities,
    ),
]
