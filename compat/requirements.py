"""Prints what `make versions` installs: python compat/requirements.py oldest|newest"""

import sys
import tomllib
from pathlib import Path

declared = tomllib.loads(Path("pyproject.toml").read_text())
needed, groups = declared["project"]["dependencies"], declared["dependency-groups"]
if sys.argv[1] == "oldest":
    needed = [requirement.replace(">=", "==") for requirement in needed] + groups["build"]
    needed += ["pytest<9", "polars<2"]  # scikit-learn 1.6 does not work with later ones
print(*needed, *groups["versions"], sep="\n")
