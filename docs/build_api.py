"""Writes the API reference, from the docstrings, into the folder given. Any warning is an error."""

import sys
import warnings
from pathlib import Path

import pdoc

import botorch_vecopt.ax

pdoc.render.configure(docformat="google", show_source=False)
warnings.filterwarnings("error", module="pdoc")
package = botorch_vecopt.__name__
# pdoc reads the module's own dict, which lacks the names that load on first use.
vars(botorch_vecopt).update({name: getattr(botorch_vecopt, name) for name in botorch_vecopt.__all__})
pdoc.pdoc(
    package, f"{package}.ax", f"{package}.optuna", f"{package}.plotting", output_directory=Path(sys.argv[1])
)
