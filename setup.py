"""Builds csrc/<area>/<name>.pyx as fastml._native.<area>.<name>.

A module that uses simd.h is compiled once per instruction set, into fastml/_native/<level>/<area>/.
FASTML_LEVELS=baseline,avx2 builds only those levels. FASTML_CHECKED=1 is for `make sanitize`.
"""

import copy
import gc
import os
import platform
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError, LinkError

PACKAGE = "fastml._native"
SHARED_UTILITIES = f"{PACKAGE}.cython_shared"
CHECKED = os.environ.get("FASTML_CHECKED") == "1"
BUILD = Path("build/checked" if CHECKED else "build")
CORES = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()

AVX2 = ["-march=x86-64-v3"]
AVX512 = ["-march=x86-64-v4", "-mprefer-vector-width=512"]
LEVELS = {"baseline": []} | ({"avx2": AVX2, "avx512": AVX512} if platform.machine() == "x86_64" else {})

# Apple's compiler understands OpenMP but leaves the runtime to Homebrew's libomp.
OPENMP = (["-Xpreprocessor", "-fopenmp"], ["-lomp"]) if sys.platform == "darwin" else (["-fopenmp"], ["-fopenmp"])
SANITIZE = ["-fsanitize=address,undefined", "-fsanitize-recover=address", "-fno-sanitize=vptr"]
OPTIMISE = ["-O1", "-g1", *SANITIZE] if CHECKED else ["-O3", "-g0"]
WARNINGS = ["-Wno-psabi", "-Wno-unused-function"] if CHECKED else ["-w"]  # looking for them takes time
COMPILE = ["-std=c++17", "-pipe", *OPTIMISE, "-fno-math-errno", "-fno-wrapv", "-fno-strict-aliasing", *WARNINGS]
# Few x86 processors lack AVX2, so their kernels get only the cheap optimisations, which take half the time.
LIGHTLY = ["-O1", "-fpeel-loops", "-ftree-vectorize", "-funswitch-loops"] if "avx2" in LEVELS and not CHECKED else []
HEADERS = [str(path) for path in Path("csrc/common").glob("*.h")]
INCLUDES = ["csrc/common", numpy.get_include()]
DIRECTIVES = {
    "language_level": 3,
    "boundscheck": CHECKED,
    "initializedcheck": CHECKED,
    "wraparound": False,
    "cdivision": True,
    "auto_pickle": False,
    "binding": False,
    "emit_code_comments": CHECKED,
}

gc.set_threshold(1_000_000)  # Cython would spend a third of its time looking for garbage


def extension(source: Path) -> Extension:
    name = f"{PACKAGE}.{source.parent.name}.{source.stem}"
    return Extension(name, [str(source)], include_dirs=INCLUDES, language="c++")


def chosen_levels() -> list[str]:
    levels = (os.environ.get("FASTML_LEVELS") or ",".join(LEVELS)).split(",")
    if not set(levels) <= set(LEVELS):
        sys.exit(f"FASTML_LEVELS={','.join(levels)} names an unknown level. Choose from {','.join(LEVELS)}.")
    return levels


def written(path: Path, text: str) -> str:
    """Leaves a file that already holds this text alone, so that nothing is rebuilt for it."""
    if not path.exists() or path.read_text() != text:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return str(path)


def sources_as_package() -> Path:
    """Link csrc/ in under its import name, which is how Cython finds one module's .pxd from another."""
    link = BUILD / "include" / "fastml" / "_native"
    if not link.is_symlink():
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(os.path.relpath("csrc", link.parent))
    return BUILD / "include"


def translated(modules: list[Extension]) -> list[Extension]:
    (BUILD / "cython").mkdir(parents=True, exist_ok=True)
    return cythonize(
        [*modules, Extension(SHARED_UTILITIES, ["cython_shared.c"], extra_compile_args=["-O2", "-g0"])],
        build_dir=str(BUILD / "cython"),
        include_path=[str(sources_as_package())],
        shared_utility_qualified_name=SHARED_UTILITIES,
        compiler_directives=DIRECTIVES,
        nthreads=CORES,
    )


def at_level(module: Extension, level: str) -> Extension:
    """Object files are named after their source, so each level includes the C++ from a file of its own."""
    generated = Path(module.sources[0])
    variant = copy.deepcopy(module)
    variant.name = module.name.replace(PACKAGE, f"{PACKAGE}.{level}")
    variant.sources = [written(generated.with_suffix(f".{level}.cpp"), f'#include "{generated.name}"\n')]
    variant.depends += [str(generated), *HEADERS]
    variant.extra_compile_args += LIGHTLY if level == "baseline" else []
    return variant


def variants(module: Extension, levels: list[str]) -> list[Extension]:
    if '#include "simd.h"' not in Path(module.sources[0]).read_text():
        return [module]
    return [at_level(module, level) for level in levels]


def level_of(module: Extension) -> str:
    return next((level for level in LEVELS if f".{level}." in module.name), "baseline")


class BuildKernels(build_ext):
    def run(self) -> None:
        self.prepare_destination(Path("." if self.inplace else self.build_lib))
        super().run()

    def prepare_destination(self, root: Path) -> None:
        """Make the modules' folders, and remove earlier modules that could shadow the new ones."""
        wanted = {root.joinpath(*module.name.split(".")) for module in self.extensions}
        for path in wanted:
            path.parent.mkdir(parents=True, exist_ok=True)
        for library in root.glob("fastml/_native/**/*.so"):
            if library.with_name(library.name.partition(".")[0]) not in wanted:
                library.unlink()

    def build_extensions(self) -> None:
        openmp, openmp_runtime = self.openmp_flags()
        kernels = [module for module in self.extensions if module.language == "c++"]
        flags = {level: COMPILE + openmp + LEVELS[level] for level in map(level_of, kernels)}
        with ThreadPoolExecutor() as threads:
            preludes = dict(zip(flags, threads.map(self.precompiled_prelude, flags, flags.values()), strict=True))
        for module in kernels:
            level = level_of(module)
            module.extra_compile_args = [*flags[level], "-include", preludes[level], *module.extra_compile_args]
            module.extra_link_args = OPTIMISE + openmp_runtime
            module.depends = [*module.depends, preludes[level]]
        super().build_extensions()

    def copy_extensions_to_source(self) -> None:
        self.force = True  # what is there may be newer and yet of another kind, such as a checked build
        super().copy_extensions_to_source()

    def openmp_flags(self) -> tuple[list[str], list[str]]:
        """The flags for compiling and for linking, or none if a small program fails with them."""
        probe = written(BUILD / "openmp.cpp", "#include <omp.h>\nint main() { return omp_get_max_threads(); }\n")
        try:
            objects = self.compiler.compile([probe], self.build_temp, extra_postargs=OPENMP[0])
            self.compiler.link_executable(
                objects, "openmp", self.build_temp, extra_postargs=OPENMP[1], target_lang="c++"
            )
        except (CompileError, LinkError):
            self.warn("this compiler has no OpenMP, so fastml will be single-threaded. See docs/installing.md.")
            return [], []
        return OPENMP

    def precompiled_prelude(self, level: str, flags: list[str]) -> str:
        """The header also records the command, so another compiler or other flags rebuild all that depends on it."""
        text = f"// {' '.join(self.compiler.compiler_so_cxx + flags)}\n{Path('csrc/prelude.h').read_text()}"
        header = written(Path(self.build_temp, level, "prelude.hpp"), text)
        compiled = f"{header}.gch"
        includes = [f"-I{folder}" for folder in self.include_dirs + INCLUDES]
        command = [*self.compiler.compiler_so_cxx, *flags, *includes, "-x", "c++-header", header, "-o", compiled]
        self.make_file([header, *HEADERS], compiled, self.spawn, [command])
        return header


if __name__ == "__main__":
    levels = chosen_levels()
    modules = [extension(source) for source in sorted(Path("csrc").glob("*/*.pyx"))]
    if not {"egg_info", "dist_info", "sdist"} & set(sys.argv):  # those only describe or pack the sources
        modules = [variant for module in translated(modules) for variant in variants(module, levels)]
    setup(
        ext_modules=modules,
        cmdclass={"build_ext": BuildKernels},
        options={"build": {"build_base": str(BUILD)}, "build_ext": {"parallel": CORES}},
    )
