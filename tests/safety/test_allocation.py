"""A failed allocation is a MemoryError, and the process carries on."""

import ctypes
import os
import re
import resource
import subprocess
import sys
from pathlib import Path

import pytest

from tests.safety.trials import FAMILIES, IS_SANITIZED, family, fit_and_use

pytestmark = [
    pytest.mark.thorough,
    pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's loader and /proc"),
]


def fail_each_allocation(name):
    """How many there are in a fit and its use. Each is made to fail in turn."""
    left, task = ctypes.c_long.in_dll(ctypes.CDLL(None), "allocations_left"), family(name, 140)
    for count in range(100_000):
        left.value = count
        try:
            fit_and_use(*task)
        except MemoryError:
            continue
        assert left.value >= 0, f"{name} carried on after allocation {count} failed"
        left.value = -1
        return count
    raise AssertionError(f"{name} never finished")


def test_each_allocation_of_a_container_may_fail(run_python, tmp_path):
    library, source = tmp_path / "failing_new.so", Path(__file__).with_name("failing_new.cpp")
    subprocess.run(["c++", "-std=c++17", "-shared", "-fPIC", source, "-o", library], check=True)
    env = os.environ | {"LD_PRELOAD": f"{library} {os.environ.get('LD_PRELOAD', '')}"}
    script = f"from {__name__} import *; print(*map(fail_each_allocation, FAMILIES))"
    counts = dict(zip(FAMILIES, map(int, run_python(script, env=env).split()), strict=True))
    print(sum(counts.values()), "allocations failed:", counts)
    assert min(counts.values()) > 0


def raise_limit_until_it_fits(name):
    """How many limits were too low."""
    model, X, y = family(name, 1500 if name in ("svc", "tsne") else 20_000)
    fit_and_use(model, X, y)  # threads and BLAS's buffers come first: those libraries exit if they cannot have them
    _, hard = resource.getrlimit(resource.RLIMIT_DATA)
    for count in range(50):
        used = 1024 * int(re.search(r"VmData:\s*(\d+)", Path("/proc/self/status").read_text())[1])
        resource.setrlimit(resource.RLIMIT_DATA, (used + int(20_000 * 1.3**count), hard))
        try:
            fit_and_use(model, X, y)
        except MemoryError:
            continue
        finally:
            resource.setrlimit(resource.RLIMIT_DATA, (hard, hard))
        return count
    raise AssertionError(f"{name} never finished")


@pytest.mark.skipif(IS_SANITIZED, reason="AddressSanitizer itself stops at the limit")
def test_a_limit_on_memory_gives_memory_errors(run_python):
    env = os.environ | {"MALLOC_MMAP_THRESHOLD_": "16384", "MALLOC_TRIM_THRESHOLD_": "0"}  # so freed memory is returned
    script = f"from {__name__} import *; print(*map(raise_limit_until_it_fits, FAMILIES))"
    counts = dict(zip(FAMILIES, map(int, run_python(script, env=env).split()), strict=True))
    print(sum(counts.values()), "limits were hit:", counts)
    assert sum(counts.values()) > len(counts)
