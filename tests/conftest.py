import signal
import subprocess
import sys
from pathlib import Path
from textwrap import dedent

import numpy as np
import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, database=None, deadline=None, max_examples=40)
settings.load_profile("quick")

# A run in the background starts with Ctrl-C ignored, and the tests of interrupts would wait for ever.
signal.signal(signal.SIGINT, signal.default_int_handler)

ROOT = Path(__file__).parent.parent


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def run_python():
    """Runs a script in a fresh interpreter and returns what it printed. The timeout only catches a hang."""

    def run(script, *, env=None, cwd=ROOT, check=True):
        done = subprocess.run(
            [sys.executable, "-c", dedent(script)], capture_output=True, text=True, env=env, cwd=cwd, timeout=300
        )
        assert (done.returncode == 0) == check, done.stderr
        assert "Exception ignored in: 'fastml" not in done.stderr, done.stderr  # all that a noexcept function can do
        return done.stdout.strip() if check else done.stderr

    return run
