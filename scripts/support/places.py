"""Where the checks find the shared data and the peers' environments."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SHARED = Path(os.environ.get("PATHOMICS_SHARED", ROOT.parent / "shared"))
DATA = SHARED / "data"
CELLPROFILER_PYTHON = ROOT / ".venv-cellprofiler" / "bin" / "python"
TIATOOLBOX_PYTHON = ROOT / ".venv-tiatoolbox" / "bin" / "python"
