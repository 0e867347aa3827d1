"""Installs the last commit in each supported way, into fresh environments outside the checkout, and tries it there."""

import argparse
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
import zipfile
from functools import cached_property
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CASES = {
    "sdist": ["gcc", "g++"],
    "wheel": ["gcc", "g++"],
    "old_cpus": ["gcc", "g++", "qemu-x86_64"],
    "git": ["clang", "clang++"],
    "no_openmp": ["gcc", "g++"],
    "aarch64": ["aarch64-linux-gnu-gcc", "aarch64-linux-gnu-g++"],
}
REFUSES_OPENMP = '#!/bin/sh\ncase "$*" in *-fopenmp*) exit 1;; esac\nexec g++ "$@"\n'
ELF_AARCH64 = 183
NOT_INHERITED = ("FASTML_", "PYTHONPATH", "OPENBLAS_CORETYPE")  # the last would tie NumPy to a CPU that qemu lacks


def newest_python() -> str:
    found = Path.home().glob(".pyenv/versions/3.*/bin/python3.[1-9][0-9]")
    return str(max(found, key=lambda python: python.name, default=sys.executable))


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def expect(text: str, output: str) -> None:
    if text not in output:
        sys.exit(f"{output}\nExpected to see {text!r} above.")


class Installs:
    def __init__(self, folder: Path, newest: str) -> None:
        self.folder, self.newest = folder, newest
        self.source = folder / "source"
        self.run("git", "clone", ROOT, self.source)

    def sdist(self) -> None:
        """From the sdist, with GCC"""
        print(self.try_out(self.installed_from_sdist))

    def wheel(self) -> None:
        """From a wheel, which has every level"""
        levels = {name.split("/")[2] for name in zipfile.ZipFile(self.built_wheel).namelist() if name.endswith(".so")}
        for level in ("baseline", "avx2", "avx512"):
            expect(level, " ".join(levels))
        print(self.try_out(self.installed_from_wheel))

    def old_cpus(self) -> None:
        """That wheel on emulated CPUs without AVX, and without AVX-512"""
        for cpu, level in {"Nehalem": "baseline", "Haswell": "avx2"}.items():
            expect(f"{level} (available", self.try_out("qemu-x86_64", "-cpu", cpu, self.installed_from_wheel))
            print(f"{cpu} runs at {level}")

    def git(self) -> None:
        """From a git URL, with Clang, on the newest Python"""
        python = self.environment("git", self.newest)
        self.install(python, f"git+{self.source.as_uri()}", CC="clang", CXX="clang++")
        print(self.try_out(python))

    def no_openmp(self) -> None:
        """With a compiler that has no OpenMP"""
        compiler = self.folder / "g++-without-openmp"
        compiler.write_text(REFUSES_OPENMP)
        compiler.chmod(0o755)
        python = self.environment("no_openmp")
        expect("single-threaded", self.install(python, self.built_sdist, CXX=str(compiler), FASTML_LEVELS="baseline"))
        expect("single-threaded", report := self.try_out(python))
        print(report)

    def aarch64(self) -> None:
        """Compiled and linked for aarch64, against this machine's Python headers, and not run"""
        cc, cxx = CASES["aarch64"]
        command = [sys.executable, "-m", "pip", "wheel", "--no-deps", "--no-cache-dir", "-w", "aarch64"]
        self.run(*command, self.built_sdist, CC=cc, CXX=cxx, FASTML_LEVELS="baseline")
        wheel = zipfile.ZipFile(next(self.folder.glob("aarch64/*.whl")))
        machines = [wheel.read(name)[18] for name in wheel.namelist() if name.endswith(".so")]
        if set(machines) != {ELF_AARCH64}:
            sys.exit(f"Expected modules for aarch64 only. Their ELF machine numbers are {set(machines)}.")
        print(f"{len(machines)} modules")

    @cached_property
    def built_sdist(self) -> Path:
        python = self.environment("packager")
        self.run(python, "-m", "pip", "install", "build")
        self.run(python, "-m", "build", "--sdist", "--outdir", "dist", self.source)
        return next(self.folder.glob("dist/*.tar.gz"))

    @cached_property
    def installed_from_sdist(self) -> Path:
        python = self.environment("sdist")
        self.install(python, self.built_sdist, CC="gcc", CXX="g++")
        return python

    @cached_property
    def built_wheel(self) -> Path:
        """The one that pip made of the sdist, which saves a build."""
        return next(self.installed_from_sdist.parents[1].glob("cache/wheels/**/fastml-*.whl"))

    @cached_property
    def installed_from_wheel(self) -> Path:
        python = self.environment("wheel")
        self.install(python, self.built_wheel)
        return python

    def environment(self, name: str, python: str = sys.executable) -> Path:
        self.run(python, "-m", "venv", name)
        return self.folder / name / "bin" / "python"

    def install(self, python: Path, source: Path | str, **variables: str) -> str:
        """Times a clean install: pip's cache starts empty, and the dependencies count."""
        start, used = time.perf_counter(), cpu_seconds()
        log = self.run(
            python, "-m", "pip", "install", "-v", "--cache-dir", python.parents[1] / "cache", source, **variables
        )
        print(f"installed in {time.perf_counter() - start:.0f} s, using {cpu_seconds() - used:.0f} CPU seconds")
        self.run(python, "-m", "pip", "install", "pandas")  # the README's example reads a table
        return log

    def try_out(self, *python: Path | str) -> str:
        return self.run(*python, self.source / "checks" / "installed.py")

    def run(self, *command: Path | str, **variables: str) -> str:
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(NOT_INHERITED)}
        done = subprocess.run(
            command,
            cwd=self.folder,
            env=inherited | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        if done.returncode:
            sys.exit(f"{done.stdout}\nFailed: {' '.join(map(str, command))}")
        return done.stdout


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"some of {', '.join(CASES)}; all by default")
    parser.add_argument(
        "--newest", default=newest_python(), help="the Python for the git case; pyenv's newest by default"
    )
    parser.add_argument("--keep", action="store_true", help="leave the environments in place")
    options = parser.parse_args()
    cases = options.cases or list(CASES)
    if unknown := set(cases) - set(CASES):
        parser.error(f"no case is called {', '.join(sorted(unknown))}. Choose from {', '.join(CASES)}.")
    if missing := {program for case in cases for program in CASES[case] if not shutil.which(program)}:
        parser.error(f"these cases need {', '.join(sorted(missing))}. See docs/installing.md.")

    folder = Path(tempfile.mkdtemp(prefix="fastml-installs-"))
    print(f"Working in {folder}, which stays if a case fails")
    installs = Installs(folder, options.newest)
    for case in cases:
        print(f"\n== {case}: {getattr(installs, case).__doc__}", flush=True)
        getattr(installs, case)()
    if not options.keep:
        shutil.rmtree(folder)
    print("\nPassed:", *cases)


if __name__ == "__main__":
    main()
