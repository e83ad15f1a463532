"""Choosing the set to return."""

import torch
from torch import Tensor

from botorch_vecopt.algorithms.scenarios import Scenarios, feasible_front

# What an unlikely optimum must add to the chance of success, as a share of δ, to be returned.
_PRICE = 0.05
_MAX_FLIPS, _MAX_LINKS = 200, 2**18


def choose(scenarios: Scenarios, start: Tensor | None = None) -> Tensor:
    """The places of a set that succeeds in the most draws, by a local search from ``start``.

    It minimises the mean of log(1 + faults), which still guides it when no set succeeds. Only arms that
    are optimal in some draw are considered, and a small price favours the likely ones, so an arm that
    merely ties with the best on one objective stays out.
    """
    field, goal = scenarios.field, scenarios.goal
    estimate = feasible_front(field.mean[: field.num_drawn], goal.num_facets)
    if not goal.tolerance:
        return estimate.nonzero()[:, 0]
    chance = scenarios.chance[: field.num_drawn]
    eligible = chance > 0
    if goal.constrained and not goal.contain:
        margins = (field.mean + 1.5 * field.deviation)[: field.num_drawn, goal.num_facets :]
        eligible &= (margins >= 0).all(1)
    candidates = eligible.nonzero()[:, 0]
    if not len(candidates):
        return candidates
    chosen = estimate[candidates] if start is None else torch.isin(candidates, start)
    if goal.full:
        chance = chance.maximum(0.51 * estimate)
    price = _PRICE * min(goal.delta, 0.05) * (1 - 2 * chance[candidates])

    if len(scenarios) * len(candidates) ** 2 > 32 * _MAX_LINKS:  # On a crowded front, fewer draws must do.
        affordable = max(4 * _MAX_LINKS // (len(scenarios.head(4).stands_for(candidates)[0]) + 1), 48)
        scenarios = scenarios.head(affordable) if affordable < len(scenarios) else scenarios
    places = scenarios.front[0]
    count, width = places.shape
    bad = scenarios.bad(candidates).long()
    draws, ranks, arms = scenarios.stands_for(candidates)
    points, cells = draws * width + ranks, draws * len(candidates) + arms
    cost = torch.arange(width + len(candidates) + 2, dtype=price.dtype, device=price.device).log1p()
    optima = (places >= 0).sum(1)
    for _ in range(_MAX_FLIPS):
        held = chosen[arms].long()
        cover = points.new_zeros(count * width).index_add_(0, points, held)
        faults = optima - (cover.view(count, width) > 0).sum(1) + (bad * chosen).sum(1)
        # The optima that an arm alone accounts for, or would if it were added.
        alone = (
            torch.zeros_like(bad).view(-1).index_add_(0, cells, (cover[points] == held).long()).view_as(bad)
        )
        sign = 1 - 2 * chosen.long()
        change = cost[faults[:, None] + sign * (bad - alone)].mean(0) - cost[faults].mean() + sign * price
        change, order = change.sort(stable=True)
        improving = int((change < -1e-12).sum())
        if not improving:
            break
        chosen[order[: 1 + improving // 16]] ^= True
    return candidates[chosen]


def filled(scenarios: Scenarios, answer: Tensor) -> Tensor:
    """An answer that is unlikely to be right as a whole, with likely optima added that raise its ε-F1.

    It grows no larger than the Pareto set is expected to be.
    """
    chance = scenarios.chance[: scenarios.field.num_drawn]
    room = round(float(chance.sum())) - len(answer)
    if room <= 0 or not len(answer) or not scenarios.goal.tolerance:
        return answer
    chance, others = chance.index_fill(0, answer, 0).topk(min(2 * room, len(chance)))
    others = others[chance > 0]
    bad = scenarios.bad(torch.cat([answer, others])).double().mean(0)
    good = len(answer) - bad[: len(answer)].sum()
    faults = len(answer) - good + scenarios.missed(answer).sum() / len(scenarios)
    risk, order = bad[len(answer) :].sort(stable=True)
    return torch.cat([answer, others[order[risk < faults / (good + faults)][:room]]]).sort().values
