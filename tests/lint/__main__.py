"""Usage: python -m lint BUILD, from the root. `make lint-structure` compiles BUILD and runs it."""

import sys
from pathlib import Path

from .cores import check_core_calls, check_core_circles, check_core_includes
from .layers import check_layers
from .references import read_references
from .sources import c_files
from .type_names import check_type_names

root, build = Path(), Path(sys.argv[1])
uses = read_references(build, [path for path in c_files(root, "src") if path.suffix == ".c"])
faults = [
    *check_layers(root),
    *check_core_includes(root),
    *check_core_calls(uses),
    *check_core_circles(uses),
    *check_type_names(root),
]
sys.exit("\n".join(faults) or 0)
