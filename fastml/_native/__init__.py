"""The compiled kernels. Importing this package picks the instruction set that they run on."""

import os
from glob import glob

try:
    from fastml._native.common.cpu import supported_levels
except ModuleNotFoundError as error:
    raise ImportError(
        "fastml's native modules are not built. In the checkout, run `make build` (then use .venv/bin/python), "
        "or `pip install .` and start Python from another folder."
    ) from error

levels = [name for name in supported_levels() if glob(f"{name}/*/*.so", root_dir=__path__[0])]
if not levels:
    raise ImportError(
        f"This build of fastml has none of this CPU's levels, {supported_levels()}. Install it again here."
    )
level = os.environ.get("FASTML_SIMD") or levels[-1]
if level not in levels:
    raise ImportError(f"FASTML_SIMD={level!r} is not available with this CPU and build. Choose from {levels}.")

# The areas (common, trees, ...) are namespace packages, so each merges with its folder under the level.
__path__.append(os.path.join(__path__[0], level))
