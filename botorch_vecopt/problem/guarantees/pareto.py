"""The guarantees on a Pareto set."""

from abc import abstractmethod

import torch
from torch import Tensor

from botorch_vecopt.constants import ANSWER_PRICE, REACH_FACTOR
from botorch_vecopt.order.pareto import any_last, blocks, weakly_above
from botorch_vecopt.problem.draws import Draws, feasible_front
from botorch_vecopt.problem.guarantees.base import Contrasts, Guarantee
from botorch_vecopt.problem.guarantees.contrasts import behind_bad_arms, behind_missed_optima, merged
from botorch_vecopt.problem.guarantees.search import Links, local_search

_MAX_LINKS = 2**20
_FAULT_SAMPLE = 256


def estimated_front(draws: Draws, among: Tensor | None = None) -> Tensor:
    """``num_drawn``: the Pareto set of the means of the eligible arms ``among`` these."""
    front = torch.zeros_like(draws.eligible)
    among = draws.eligible if among is None else among & draws.eligible
    if among.any():
        front[among] = feasible_front(draws.mean[: draws.num_drawn][among], draws.num_facets)
    return front


class ParetoGuarantee(Guarantee):
    """An answer's faults are its A arms that are *bad*, followed by the optima among M that it *missed*."""

    @abstractmethod
    def bad(self, draws: Draws, answer: Tensor) -> Tensor:
        """``S × A``: the arms that may not be returned."""

    def missed(self, draws: Draws, answer: Tensor) -> Tensor:
        """``S × M``: the optima that the answer does not account for."""
        return draws.optimal.index_fill(1, answer, False)

    @property
    def reach(self) -> Tensor:
        """``N``: by how much an optimum must lead a returned arm, on some facet, to be missed."""
        return torch.zeros_like(self.goal.lead)

    def faults(self, draws: Draws, answer: Tensor) -> Tensor:
        return torch.cat([self.bad(draws, answer), self.missed(draws, answer)], dim=1)

    def contrasts(self, draws: Draws, answer: Tensor, faults: Tensor, wanted: int) -> Contrasts:
        bad, missed = faults[:, : len(answer)], faults[:, len(answer) :]
        stride = int(faults.sum()) // max(_FAULT_SAMPLE, 2 * wanted) + 1
        found = [
            behind_bad_arms(self.goal, draws, answer, bad.nonzero()[::stride]),
            behind_missed_optima(draws, answer, missed.nonzero()[::stride], self.reach, REACH_FACTOR),
        ]
        return merged(self.goal, draws, found, faults.sum(1))


class Exact(ParetoGuarantee):
    """The answer is the Pareto set itself. At ε = 0, both other guarantees mean this."""

    claim = "the exact Pareto set is returned"

    def select(self, draws: Draws, start: Tensor | None = None) -> Tensor:
        return estimated_front(draws).nonzero()[:, 0]

    def bad(self, draws: Draws, answer: Tensor) -> Tensor:
        return ~draws.optimal[:, answer]


class Contain(ParetoGuarantee):
    """No returned arm is beaten by over ε, and every Pareto arm is returned."""

    claim = "the 'contain' guarantee holds"

    def bad(self, draws: Draws, answer: Tensor) -> Tensor:
        goal, values, front = self.goal, draws.values[:, answer], draws.front[1]
        raised = values[..., : goal.num_facets] + goal.lead
        parts = blocks(len(draws), len(answer) * front.shape[1])
        beaten = torch.cat([any_last(weakly_above(raised[s], front[s], strictly=True)) for s in parts])
        return beaten | (values[..., goal.num_facets :] < -goal.constraint_slack).any(-1)

    def links(self, draws: Draws, answer: Tensor) -> Links:
        """Where an arm of ``answer`` accounts for an optimum."""
        optima = draws.front[0]
        lookup = answer.new_full((len(draws.centre) + 1,), -1)
        lookup[answer] = torch.arange(len(answer), device=answer.device)
        which, ranks = (lookup[optima] >= 0).nonzero().T
        return Links(which, ranks, lookup[optima[which, ranks]])

    def eligible(self, draws: Draws) -> Tensor:
        """``num_drawn``: the arms worth considering. One that merely ties on one objective is not."""
        return draws.eligible & (
            (draws.chance[: draws.num_drawn] > 0) | estimated_front(draws, draws.preferred)
        )

    def select(self, draws: Draws, start: Tensor | None = None) -> Tensor:
        candidates = self.eligible(draws).nonzero()[:, 0]
        if not len(candidates):
            return candidates
        estimated, chance = estimated_front(draws)[candidates], draws.chance[candidates]
        if draws.preferred is not None:
            # Just over a half, so that the front of the preferred arms is returned wherever that adds no
            # risk.
            estimated = estimated_front(draws, draws.preferred)[candidates]
            chance = chance.maximum(0.51 * estimated).where(draws.preferred[candidates], 0)
        chosen = estimated if start is None else torch.isin(candidates, start)
        price = ANSWER_PRICE * min(self.goal.delta, 0.05) * (1 - 2 * chance)
        draws = self._affordable(draws, candidates)
        bad, links = self.bad(draws, candidates), self.links(draws, candidates)
        return candidates[local_search(chosen, price, bad, links, draws.front[0] >= 0)]

    def _affordable(self, draws: Draws, candidates: Tensor) -> Draws:
        """On a crowded front, fewer draws must do."""
        if len(draws) * len(candidates) ** 2 <= 8 * _MAX_LINKS:
            return draws
        count = max(_MAX_LINKS // (len(self.links(draws.head(4), candidates).draw) + 1), 48)
        return draws.head(count) if count < len(draws) else draws

    def most_useful(self, draws: Draws, answer: Tensor, measured: Tensor) -> Tensor:
        """The front of what was measured, unless the model's own choice promises a better ε-F1."""
        padded = self.padded(draws, answer)
        options = [measured, torch.cat([measured, padded]).unique(), padded]
        promised = [self._f1(draws, option) for option in options]
        return options[max(range(len(options)), key=promised.__getitem__)]

    def _f1(self, draws: Draws, answer: Tensor) -> float:
        """The mean ε-F1 of ``A`` arms."""
        if not len(answer):
            return 0.0
        faults = self.faults(draws, answer)
        good = 2 * (~faults[:, : len(answer)]).sum(1)
        return float((good / (good + faults.sum(1))).mean())

    def padded(self, draws: Draws, answer: Tensor) -> Tensor:
        """Likely optima are added if they raise the ε-F1, up to the expected size of the Pareto set."""
        chance = draws.chance[: draws.num_drawn]
        room = round(float(chance.sum())) - len(answer)
        if room <= 0 or not len(answer):
            return answer
        chance, others = (
            (chance * draws.eligible * (1 if draws.preferred is None else draws.preferred))
            .index_fill(0, answer, 0)
            .topk(min(2 * room, len(chance)))
        )
        others = others[chance > 0]
        bad = self.bad(draws, torch.cat([answer, others])).double().mean(0)
        good = len(answer) - bad[: len(answer)].sum()
        faults = len(answer) - good + self.missed(draws, answer).sum() / len(draws)
        risk, order = bad[len(answer) :].sort(stable=True)
        return torch.cat([answer, others[order[risk < faults / (good + faults)][:room]]]).sort().values


class Cover(Contain):
    """No returned arm is beaten by over ε, and every Pareto arm is within ε of a returned one."""

    claim = "the 'cover' guarantee holds"

    @property
    def slack(self) -> Tensor:
        return self.goal.geometry.distance.axis

    @property
    def reach(self) -> Tensor:
        return self.goal.lead

    def missed(self, draws: Draws, answer: Tensor) -> Tensor:
        missed, optima = super().missed(draws, answer), draws.front[0]
        links = self._covering(draws, answer, (optima < 0) | torch.isin(optima, answer))
        missed[links.draw, optima[links.draw, links.rank]] = False
        return missed

    def links(self, draws: Draws, answer: Tensor) -> Links:
        return self._covering(draws, answer, draws.front[0] < 0)

    def _covering(self, draws: Draws, answer: Tensor, skipped: Tensor) -> Links:
        """Where an arm of ``answer`` is within ε of an optimum, but for the ``S × F`` optima ``skipped``."""
        geometry, front = self.goal.geometry, draws.front[1]
        values = draws.values[:, answer, : draws.num_facets]
        lowered = (front - geometry.alpha).masked_fill_(skipped[..., None], torch.inf)
        found = []
        for part in blocks(len(draws), len(answer) * front.shape[1]):
            which, ranks, arms = weakly_above(lowered[part], values[part]).nonzero().T
            which = which + part.start
            near = geometry.distance.at_most((front[which, ranks] - values[which, arms]).clamp_min(0), 1.0)
            found.append(torch.stack([which, ranks, arms])[:, near])
        return Links(*torch.cat(found, dim=1))
