"""Interactive figures, in the user's names, units and directions."""

from html import escape
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go
import torch

from botorch_vecopt.engine.result import Result, label
from botorch_vecopt.inputs.names import position
from botorch_vecopt.order.pareto import facet_values
from botorch_vecopt.order.rays import MAX_FACETS
from botorch_vecopt.problem.draws import feasible_front
from botorch_vecopt.study.study import Study

__all__ = ["confidence", "front", "parallel_coordinates", "widening"]

_MAX_SHOWN, _CONTENDING = 3000, 0.01
_LEAST_REGRET = 1e-3  # where a log axis shows 0
_COLOURS = {"ruled out": "#b8bcc4", "in contention": "#e69f00", "returned": "#0072b2"}


def _text(value: Any) -> str:
    """Plotly reads labels as a subset of HTML, and as TeX between dollars."""
    return escape(f"{value:.5g}" if isinstance(value, float) else str(value), quote=False).replace(
        "$", "&#36;"
    )


def _axis_title(result: Result, index: int) -> str:
    direction = "higher" if result.problem.signs[index] > 0 else "lower"
    return f"{_text(label(result.problem.metrics[index]))} ({direction} is better)"


def _estimates(result: Result) -> pd.DataFrame:
    frame = result.to_frame()
    if frame[label(result.problem.metrics[0])].isna().all():
        raise ValueError("There is nothing to plot yet: each metric needs at least one result.")
    return frame


def _by_status(result: Result) -> dict[str, pd.DataFrame]:
    """The arms to show, from the least to the most important. A large pool is thinned."""
    frame = _estimates(result)
    chance, returned = frame.iloc[:, -2], frame.iloc[:, -1]
    status = np.where(returned, 2, chance >= _CONTENDING)
    groups = {name: frame[status == code] for code, name in enumerate(_COLOURS)}
    return {name: rows[:: len(rows) // _MAX_SHOWN + 1] for name, rows in groups.items()}


def _figure(title: str, **layout: Any) -> go.Figure:
    return go.Figure(layout={"template": "plotly_white", "title": title, "height": 480, **layout})


def _verdict(result: Result) -> str:
    word = "certified" if result.certified else "not certified"
    counts = f"{len(result.pareto)} returned after {result.num_evaluations} evaluations"
    return f"{counts}; confidence {result.confidence:.3f}, {word}"


def front(result: Result, x: str | int | None = None, y: str | int | None = None) -> go.Figure:
    """Each arm's estimate and status, with 1 − δ intervals on the returned arms.

    With two objectives, the shaded wedge is the cone: whatever lies in it beats the arm at its tip. With
    more, name two as ``x`` and ``y``, or get `parallel_coordinates`.
    """
    objectives = result.problem.objectives
    if len(objectives) != 2 and x is None and y is None:
        return parallel_coordinates(result)
    if (x is None) != (y is None):
        raise ValueError("Give both x and y, or neither.")
    first, second = (
        (0, 1) if x is None or y is None else (position(name, objectives, "x and y") for name in (x, y))
    )
    names = [label(objectives[first]), label(objectives[second])]
    figure = _figure(
        _verdict(result), xaxis_title=_axis_title(result, first), yaxis_title=_axis_title(result, second)
    )
    groups = _by_status(result)
    if len(objectives) == 2 and len(result.pareto):
        _draw_cone(figure, result, groups, [first, second])
    for status, rows in groups.items():
        bars = {
            f"error_{axis}": {"array": rows[f"{name}_high"] - rows[name], "thickness": 1, "width": 0}
            for axis, name in zip("xy", names, strict=True)
            if status == "returned"
        }
        shown = rows.drop(
            columns=[f"{label(name)}_{end}" for name in result.problem.metrics for end in ("low", "high")]
        )
        hover = [
            "<br>".join(
                [result.describe_arm(arm), *(f"{_text(name)}: {_text(value)}" for name, value in row.items())]
            )
            for arm, row in shown.to_dict("index").items()
        ]
        symbols = np.where(rows.iloc[:, -3] > 0, "circle", "circle-open")
        marker = {"color": _COLOURS[status], "size": 10 if status == "returned" else 6, "symbol": symbols}
        figure.add_scatter(
            x=rows[names[0]],
            y=rows[names[1]],
            mode="markers",
            name=status,
            marker=marker,
            hovertext=hover,
            hoverinfo="text",
            **bars,
        )
    return figure.update_layout(legend={"title": "hollow: not evaluated", "traceorder": "reversed"})


def _draw_cone(figure: go.Figure, result: Result, groups: dict[str, pd.DataFrame], axes: list[int]) -> None:
    names, signs = [label(name) for name in result.problem.objectives], result.problem.signs
    span = np.ptp(pd.concat(groups.values())[names].to_numpy(), axis=0)
    span = np.where(span > 0, span, 1)
    W = result.cone.W.numpy() * span * signs
    W /= np.linalg.norm(W, axis=1, keepdims=True)
    along = np.concatenate([W[:, ::-1] * [1, -1], W[:, ::-1] * [-1, 1]])
    edges = along[(along @ W.T).min(1) > -1e-9]
    edges = np.stack([edges[0], edges[(edges @ edges[0]).argmin()]])
    arc = np.linspace(edges[0], edges[1], 65)
    returned = groups["returned"].sort_values(names[0])[names].to_numpy()
    wedge = np.vstack([[0, 0], 0.2 * arc / np.linalg.norm(arc, axis=1, keepdims=True), [0, 0]])
    x, y = (returned[len(returned) // 2] + wedge * span)[:, axes].T
    style = {"fillcolor": "rgba(0,158,115,0.15)", "line": {"color": "#009e73", "width": 1}}
    figure.add_scatter(
        x=x, y=y, mode="lines", fill="toself", name="cone: better than its tip", hoverinfo="skip", **style
    )


def parallel_coordinates(result: Result) -> go.Figure:
    """One line per arm across the objectives, each axis with its better end up. Drag on an axis to filter."""
    groups = _by_status(result)
    frame = pd.concat(groups.values())
    status = np.repeat(np.arange(len(groups)), [len(rows) for rows in groups.values()])
    dimensions = []
    for name, sign in zip(result.problem.objectives, result.problem.signs, strict=True):
        values = frame[label(name)]
        limits = [values.min(), values.max()][:: int(sign)]
        dimensions.append({"label": _text(label(name)), "values": values, "range": limits})
    steps = [[(code + end) / 3, colour] for code, colour in enumerate(_COLOURS.values()) for end in (0, 1)]
    legend = {"tickvals": [0, 1, 2], "ticktext": list(_COLOURS), "len": 0.4, "thickness": 12}
    line = {"color": status, "colorscale": steps, "cmin": -0.5, "cmax": 2.5, "colorbar": legend}
    return _figure(f"{_verdict(result)} (up is better)").add_parcoords(dimensions=dimensions, line=line)


def confidence(study: Study | pd.DataFrame, delta: float | None = None) -> go.Figure:
    """The short list's regret, the confidence and the answer's size, from a study or its `Study.history`."""
    if not isinstance(study, Study | pd.DataFrame):
        raise ValueError(
            f"confidence takes a Study or its history; got a {type(study).__name__}. For Ax, use "
            "ConfidenceAnalysis."
        )
    table, delta = (study.history(), study.delta) if isinstance(study, Study) else (study, delta)
    has_regret = "regret" in table and table["regret"].notna().any()
    figure = _figure(
        "The best answer so far",
        xaxis_title="evaluations",
        yaxis={"title": "confidence", "range": [-0.02, 1.05], "domain": [0, 0.45 if has_regret else 1]},
        yaxis2={
            "title": "arms in the answer",
            "overlaying": "y",
            "side": "right",
            "rangemode": "tozero",
            "showgrid": False,
            "tickmode": "auto",
        },
        legend={"orientation": "h", "y": -0.2},
    )
    figure.add_scatter(
        x=table["evaluations"], y=table["confidence"], name="confidence", line_color=_COLOURS["returned"]
    )
    if has_regret:
        figure.update_layout(yaxis3={"title": "regret, in ε", "type": "log", "domain": [0.52, 1]}, height=600)
        for name, dash in (("regret", "solid"), ("regret_bound", "dash")):
            values, line = table[name].clip(lower=_LEAST_REGRET), {"color": "#009e73", "dash": dash}
            figure.add_scatter(
                x=table["evaluations"], y=values, name=name.replace("_", " "), yaxis="y3", line=line
            )
    sizes = {"color": _COLOURS["in contention"], "dash": "dot"}
    figure.add_scatter(
        x=table["evaluations"], y=table["answer_size"], name="arms in the answer", yaxis="y2", line=sizes
    )
    if delta is not None:
        figure.add_hline(
            1 - delta,
            line_dash="dash",
            annotation_text=f"1 − δ = {1 - delta:g}",
            annotation_position="top left",
        )
    return figure


def widening(result: Result, steps: int = 40) -> go.Figure:
    """Which arms stay optimal, by their estimates, as the cone widens.

    The accepted weightings start as the usual Pareto order (−1), close in on the result's cone (0), and then
    on their own mean (1), where a single weighted sum decides. Weights are averaged in units of ε.
    """
    problem, frame = result.problem, _estimates(result).drop(index=result.failed, errors="ignore")
    values = torch.tensor(frame[[label(name) for name in problem.metrics]].to_numpy())
    spread = np.where(
        result.epsilon > 0, result.epsilon, values.std(0).nan_to_num(1).clamp_min(1e-300).numpy()
    )
    goal = problem.goal(spread, values)
    scores, W = goal.scores(values), goal.geometry.W
    scaled = values[:, : len(goal.scale)] * goal.scale
    usual = torch.eye(W.shape[1], dtype=W.dtype)
    first = -1 if (W >= 0).all() and not torch.equal(W, usual) and W.numel() <= MAX_FACETS else 0
    shares, sets = np.linspace(first, 1, steps + 1), []
    for share in shares:
        mixed = (
            (W[:, None] + share * (W[:, None] - usual)).flatten(0, 1)
            if share < 0
            else W + share * (W.mean(0) - W)
        )
        both = torch.cat([facet_values(scaled, mixed), scores[:, goal.num_facets :]], dim=1)
        sets.append(feasible_front(both, len(mixed)).numpy())
    optimal = np.array(sets)
    arms = np.flatnonzero(optimal.any(0))
    arms = arms[np.argsort(values.numpy()[arms, 0])]
    figure = _figure(
        "How the answer shrinks as the cone widens",
        xaxis={
            "title": "cone",
            "tickvals": [-1, 0, 1],
            "ticktext": ["usual Pareto order", "your cone", "one weighted sum"],
        },
        yaxis_title=_axis_title(result, 0),
        showlegend=False,
    )
    steps_of, rows = np.nonzero(optimal[:, arms])
    hover = [
        f"{result.describe_arm(frame.index[arms[row]])}, one of {optimal[step].sum()}"
        for step, row in zip(steps_of, rows, strict=True)
    ]
    colours = np.where(
        np.isin(frame.index[arms[rows]], result.pareto), _COLOURS["returned"], _COLOURS["ruled out"]
    )
    marker = {"color": colours, "symbol": "square", "size": 6}
    figure.add_scatter(
        x=shares[steps_of],
        y=values[arms[rows], 0].numpy(),
        mode="markers",
        marker=marker,
        hovertext=hover,
        hoverinfo="text",
    )
    return figure.add_vline(0, line_dash="dash", line_width=1)
