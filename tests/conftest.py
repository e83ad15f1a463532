import os
from pathlib import Path

import pandas as pd
import pytest
import torch

torch.set_num_threads(1)


@pytest.fixture(scope="session")
def read():
    """Reads a public benchmark table, or skips the test."""
    folder = Path(os.environ.get("VECOPT_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip(f"The benchmark tables are not in {folder}. Set VECOPT_DATA.")
    return lambda name: pd.read_csv(folder / f"{name}.csv")
