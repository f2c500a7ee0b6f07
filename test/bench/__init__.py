"""The scenarios of hack/bench. Each is a function from its sizes to its figures."""

import os
from pathlib import Path

from localfleet import ROOT

BIN = Path(os.environ.get("DAVIT_BIN", ROOT / "build/release/bin")).resolve()
Figures = dict[str, float]
