"""Bringing studies saved in earlier formats up to the present one."""

from typing import Any

import numpy as np

from botorch_vecopt.study.engine import Memory


def upgraded(content: dict[str, Any], version: int) -> dict[str, Any]:
    """A saved study's content in the present format."""
    if version >= 3:
        return content
    ledger = content["ledger"]
    # Versions 1 and 2 counted each arm's failures themselves. These are now read from the rows.
    omitting = [arm for arm, *omissions, _ in ledger["streaks"] if any(omissions)]
    added = {"asked": np.isin(ledger["arms"], omitting), "started": [], "deaths": []}
    return content | {"ledger": ledger | added, "memory": upgraded_memory(content["memory"])}


def upgraded_memory(memory: dict[str, Any]) -> dict[str, Any]:
    """Of what versions 1 and 2 remembered, the tolerances stay. The fit and any stop are worked out anew."""
    return Memory(memory["units"], asked=memory["asked"]).to_dict()
