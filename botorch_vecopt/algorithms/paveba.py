"""PaVeBa (Karagözlü, Yıldırım, Ararat and Tekin, 2024) and its Gaussian-process variants."""

import math
from abc import abstractmethod
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from botorch_vecopt.algorithms.base import Algorithm, Decision, State
from botorch_vecopt.algorithms.batches import largest_traces
from botorch_vecopt.algorithms.challenger import stop_if_confident
from botorch_vecopt.algorithms.elimination import Sets, eliminate
from botorch_vecopt.constants import REOPENING_GROWTH
from botorch_vecopt.inference.allowance import Request
from botorch_vecopt.inference.context import Context, Stream
from botorch_vecopt.inference.stopping import Stop
from botorch_vecopt.regions.pairs import IntersectedPairs, Pairs
from botorch_vecopt.regions.shapes import Balls, Boxes, Ellipsoids, Regions
from botorch_vecopt.surrogates.base import Needs

_MAX_REOPENINGS = 40
_MAIN_DOUBT = 0.8  # the share of the risk whose arms a batch ranges over, after a reopening


@dataclass(frozen=True)
class Rounds(State):
    """The state of an elimination over the n ranked arms."""

    round: int = 0
    reopened: int = 0
    sets: np.ndarray | None = None  # 4 × n: the masks of `Sets`
    needed: np.ndarray | None = None  # n: the evaluations that complete plain PaVeBa's round
    balls: np.ndarray | None = None  # rows of (arm, centre, radius), if they are intersected
    frame: np.ndarray | None = None  # the units and the reopenings that those balls are from


@dataclass(frozen=True)
class _Elimination(Algorithm[Rounds]):
    """Rounds of elimination. With ``certify``, an answer that is not confident enough reopens all arms."""

    certify: bool = True

    state_type = Rounds

    @property
    def lacks(self) -> tuple[str, ...]:
        return "constraints", "costs", "targets", "guarantee='regret'"

    @abstractmethod
    def _regions(
        self, state: Rounds, context: Context, mean: Tensor, covariance: Tensor, width: float
    ) -> Regions:
        """Regions for ``n × D`` means and ``n × D × D`` covariances, ``width`` times as wide as at first."""

    def _pairs(self, state: Rounds, context: Context, regions: Regions) -> tuple[Rounds, Pairs]:
        return state, Pairs(regions, context.goal.geometry)

    def _slack(self, context: Context) -> Tensor | None:
        """``N``: by how much an arm may fall short of one that it discards."""
        return None

    def _proven(self, context: Context) -> bool:
        return False

    def decide(self, state: Rounds, context: Context) -> Decision[Rounds]:
        goal, ranked = context.goal, context.tensor(context.ranked)
        state, sets = replace(state, round=state.round + context.fresh), _sets(state, context)
        belief = context.belief.gaussian() if self.certify else context.belief.typical()
        mean = belief.mean[ranked] * goal.scale
        covariance = belief.covariance[ranked] * goal.scale * goal.scale[:, None]
        slack, answer, stop = self._slack(context), None, None
        for _ in range(_MAX_REOPENINGS):
            if sets.undecided.any():
                regions = self._regions(state, context, mean, covariance, REOPENING_GROWTH**state.reopened)
                state, pairs = self._pairs(state, context, regions)
                remaining = None if slack is None else slack / 2**state.reopened
                sets = eliminate(pairs, sets, goal.lead, remaining, self.certify)
            decided = not sets.undecided.any()
            if decided and (not self.certify or self._proven(context)):
                stop = Stop(
                    ranked[sets.accepted].cpu().numpy(), "theorem" if self._proven(context) else "heuristic"
                )
            elif answer is None and (decided or state.reopened):
                test = stop_if_confident(state, context)
                answer, stop, state = test.answer, test.stop, test.state
            if stop or not decided:
                break
            state, sets = replace(state, reopened=state.reopened + 1), Sets.opened(len(ranked), ranked.device)
        masks = torch.stack([getattr(sets, field.name) for field in fields(Sets)]).cpu().numpy()
        return Decision(replace(state, sets=masks), stop, answer)


def _sets(state: Rounds, context: Context) -> Sets:
    if state.sets is not None:
        return Sets(*context.tensor(state.sets))
    return Sets.opened(len(context.ranked), context.goal.scale.device)


def _active(state: Rounds, context: Context) -> np.ndarray:
    active = context.ranked[_sets(state, context).active.cpu().numpy()]
    return active if len(active) else context.ranked


@dataclass(frozen=True)
class PaVeBa(_Elimination):
    """Algorithm 1 of the paper: each round evaluates every active arm once. It ignores features.

    With known noise and no contraction, the paper's theorem certifies the answer.

    Args:
        certify: Where the theorem does not apply, go on until the posterior certifies the answer.
        contraction: Divides the radius of equation (9).
        intersect: Intersect each arm's balls over the rounds, as Algorithm 1 does. It needs a solver, is
            far slower, and is not needed for the guarantee.
    """

    contraction: float = 1.0
    intersect: bool = False

    def __post_init__(self) -> None:
        if not 0 < self.contraction < math.inf:
            raise ValueError(f"contraction must be positive and finite; got {self.contraction}.")

    @classmethod
    def paper(cls) -> Self:
        """The settings that reproduce the paper's Table 2. Their answers are not certified."""
        return cls(certify=False, contraction=16 / math.sqrt(2))

    @property
    def needs(self) -> Needs:
        return Needs("independent")

    def lookahead(self, decision: Decision[Rounds], context: Context) -> int:
        return 2 * len(context.ranked)

    def _proven(self, context: Context) -> bool:
        return self.contraction <= 1 and context.sample_means()

    def _regions(
        self, state: Rounds, context: Context, mean: Tensor, covariance: Tensor, width: float
    ) -> Balls:
        count, size = mean.shape
        rounds = context.tensor(context.counts[context.ranked]).to(mean)
        # σ² / n, where σ is the norm-subgaussian parameter of Gaussian noise.
        variance = torch.linalg.eigvalsh(covariance)[:, -1].clamp_min(0) * max(1, size / 2)
        logarithm = (math.pi**2 * (size + 1) * count * rounds.square() / (6 * context.goal.delta)).log()
        return Balls(mean, (8 * variance * logarithm).sqrt() * width / self.contraction)

    def _pairs(self, state: Rounds, context: Context, regions: Regions) -> tuple[Rounds, Pairs]:
        if not self.intersect:
            return super()._pairs(state, context, regions)
        arms = context.tensor(np.arange(len(regions)))
        balls = torch.cat([arms[:, None], regions.centre, regions.size[:, None]], dim=1)
        key = np.append(context.goal.scale.cpu().numpy(), state.reopened)
        if state.frame is not None and np.array_equal(state.frame, key):
            old = context.tensor(state.balls)
            new = balls[old[:, 0].long()]
            # A ball that holds the newest one adds nothing to the intersection.
            binding = (old[:, 1:-1] - new[:, 1:-1]).norm(dim=1) + new[:, -1] > old[:, -1]
            balls = torch.cat([old[binding & _sets(state, context).active[old[:, 0].long()]], balls])
        state = replace(state, balls=balls.cpu().numpy(), frame=key)
        owners, order = balls[:, 0].long().sort(stable=True)
        parts = balls[order].split(owners.bincount().tolist())
        return state, IntersectedPairs(
            [Balls(part[:, 1:-1], part[:, -1]) for part in parts], context.goal.geometry
        )

    def decide(self, state: Rounds, context: Context) -> Decision[Rounds]:
        needed = np.ones(len(context.ranked), dtype=int) if state.needed is None else state.needed
        counts = context.counts[context.ranked]
        if ((counts < needed) & context.available[context.ranked]).any():
            return Decision(replace(state, needed=needed))
        decision = super().decide(state, context)
        active = np.isin(context.ranked, _active(decision.state, context)) & (decision.stop is None)
        return Decision(replace(decision.state, needed=counts + active), decision.stop)

    def propose(
        self, decision: Decision[Rounds], context: Context, count: int
    ) -> tuple[Rounds, list[Request]]:
        waiting = [arm for arm, _ in context.pending]
        short = context.ranked[context.counts[context.ranked] < decision.state.needed]
        short = short[context.belief.covariance[context.tensor(short)].flatten(1).any(1).cpu().numpy()]
        if context.offset is not None:  # In the same order, each round's blocks would never be linked.
            short = context.generator(Stream.PROPOSAL).permutation(short)
        batch = context.batch(count)
        short = short[context.available[short] & ~np.isin(short, waiting) & (batch.room(short) > 0)]
        batch.extend((arm, None) for arm in short[:count].tolist())
        return decision.state, batch.requests


@dataclass(frozen=True)
class _Heuristic(_Elimination):
    """Regions from a posterior, slack in discarding, and batches by the largest trace."""

    @classmethod
    def paper(cls) -> Self:
        """Stop where the paper does. The answers are not certified, and miss δ by far."""
        return cls(certify=False)

    def lookahead(self, decision: Decision[Rounds], context: Context) -> int:
        return super().lookahead(decision, context) if self.certify else 0

    def _radius(self, state: Rounds, context: Context) -> float:
        """The authors' α_t / 64 standard deviations. A run that can reopen starts at half."""
        union = math.pi**2 * max(state.round, 1) ** 2 * len(context.ranked) / (6 * context.goal.delta)
        return (8 * len(context.goal.scale) * math.log(6) + 4 * math.log(union)) / (
            128 if self.certify else 64
        )

    def _slack(self, context: Context) -> Tensor | None:
        # A step of ε along the cone's axis keeps the discarded arm covered. The paper's εα may not.
        slack = context.guarantee.slack
        return slack if self.certify or slack is None else context.goal.lead

    def propose(
        self, decision: Decision[Rounds], context: Context, count: int
    ) -> tuple[Rounds, list[Request]]:
        arms = context.tensor(_active(decision.state, context))
        if decision.answer is not None:  # After a reopening, only the arms behind the remaining doubt matter.
            found = decision.answer.contrasts()
            order = found.weight.argsort(descending=True, stable=True)
            main = order[: max(int((found.weight[order].cumsum(0) < _MAIN_DOUBT).sum()) + 1, count)]
            arms = torch.cat([found.first[main], found.second[main]]).unique() if len(main) else arms
        context = context if self.certify else context.estimating(context.belief.typical())
        return decision.state, largest_traces(context, arms, count)


@dataclass(frozen=True)
class PaVeBaIH(_Heuristic):
    """PaVeBa with independent Gaussian processes and boxes.

    Args:
        certify: When no arm is undecided but the confidence is under 1 − δ, widen the regions, halve the
            slack, reopen all arms and go on.
    """

    def _regions(
        self, state: Rounds, context: Context, mean: Tensor, covariance: Tensor, width: float
    ) -> Boxes:
        deviation = covariance.diagonal(dim1=1, dim2=2).clamp_min(0).sqrt()
        return Boxes(mean, deviation * width * self._radius(state, context))


@dataclass(frozen=True)
class PaVeBaDE(_Heuristic):
    """PaVeBa with a full-rank linear model of coregionalization and ellipsoids.

    Args:
        certify: As in `PaVeBaIH`.
        num_latents: The number of latent kernels, each with its own full-rank matrix.
    """

    num_latents: int = 2

    @classmethod
    def paper(cls) -> Self:
        """One latent kernel, and the paper's stop. The answers are not certified, and miss δ by far."""
        return cls(certify=False, num_latents=1)

    def __post_init__(self) -> None:
        if not isinstance(self.num_latents, int) or self.num_latents < 1:
            raise ValueError(f"num_latents must be a positive integer; got {self.num_latents}.")

    @property
    def needs(self) -> Needs:
        return Needs(num_latents=self.num_latents)

    def _regions(
        self, state: Rounds, context: Context, mean: Tensor, covariance: Tensor, width: float
    ) -> Ellipsoids:
        return Ellipsoids(mean, covariance * (width * self._radius(state, context)) ** 2)
