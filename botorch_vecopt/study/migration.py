"""Bringing studies saved in earlier formats up to the present one."""

from typing import Any

import numpy as np

from botorch_vecopt.engine.state import RunState
from botorch_vecopt.study.archive import Archive


def upgraded(content: dict[str, Any], version: int) -> dict[str, Any]:
    """A saved study's content in the present format."""
    if version < 3:
        content = _to_version_3(content)
    if version < 4:
        added = {"blocks": -1, "void": [], "excluded": []}
        content = content | {
            "problem": content["problem"] | {"filters": []},
            "ledger": content["ledger"] | added,
            "known": {},
            "archive": Archive().to_dict(),
        }
    return content


def _to_version_3(content: dict[str, Any]) -> dict[str, Any]:
    ledger = content["ledger"]
    # Versions 1 and 2 counted each arm's failures themselves. These are now read from the rows.
    omitting = [arm for arm, *omissions, _ in ledger["streaks"] if any(omissions)]
    added = {"asked": np.isin(ledger["arms"], omitting), "started": [], "deaths": []}
    problem = dict(content["problem"])
    return content | {
        "algorithm": problem.pop("algorithm"),
        "problem": problem,
        "has_model": False,
        "ledger": ledger | added,
        # The tolerances stay. The fit, the plan and any stop are worked out anew.
        "state": RunState(content["memory"]["units"], asked=content["memory"]["asked"]).to_dict(),
    }
