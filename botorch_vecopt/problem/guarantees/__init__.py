"""One class for each promise that a certificate can make."""

from botorch_vecopt.problem.guarantees.base import Contrasts, Guarantee
from botorch_vecopt.problem.guarantees.pareto import Contain, Cover, Exact
from botorch_vecopt.problem.guarantees.regret import Regret

GUARANTEES: dict[str, type[Guarantee]] = {"cover": Cover, "contain": Contain, "regret": Regret}

__all__ = ["GUARANTEES", "Contrasts", "Exact", "Guarantee", "Regret"]
