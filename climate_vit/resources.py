"""Files that ship with the package."""

from pathlib import Path

_PACKAGE = Path(__file__).parent
# A wheel carries `conf/` and `data/` inside the package; in a checkout they stand beside it.
_ROOT = _PACKAGE / "shipped" if (_PACKAGE / "shipped").is_dir() else _PACKAGE.parent

CONF = _ROOT / "conf"
DEMO_DATA = _ROOT / "data" / "simulated-held-suarez.nc"
COASTLINES = _ROOT / "data" / "coastlines.npz"
