"""Which surrogate serves an algorithm on a domain."""

from botorch_vecopt.domains.base import MAX_FEATURES, Domain
from botorch_vecopt.surrogates.base import Needs, Surrogate
from botorch_vecopt.surrogates.external import Factory, FactorySurrogate
from botorch_vecopt.surrogates.process import ProcessSurrogate
from botorch_vecopt.surrogates.simple import IndependentSurrogate, LinearSurrogate


def surrogate_for(needs: Needs, domain: Domain, model: Factory | None = None) -> Surrogate:
    """The user's ``model`` if there is one, and else the package's own for these ``needs``."""
    if model is not None:
        if needs.form != "smooth":
            raise ValueError(f"This algorithm takes the arms as {needs.form}, and has no use for model=.")
        if not domain.has_features:
            raise ValueError("model= needs a pool with features that vary.")
        return FactorySurrogate(model)
    if needs.form == "linear" and not domain.has_features:
        raise ValueError("PSIPS(linear=True) needs a pool with features that vary.")
    if needs.form == "linear" and (width := domain.one_hot(domain.features[:1]).shape[1]) > MAX_FEATURES:
        raise ValueError(
            f"PSIPS(linear=True) takes {MAX_FEATURES:,} features at most, counting each level of a category; "
            f"this pool has {width:,}. Use Challenger, the default, or drop the column."
        )
    if needs.form == "independent" or not domain.has_features:
        return IndependentSurrogate()
    return LinearSurrogate() if needs.form == "linear" else ProcessSurrogate(needs.num_latents)
