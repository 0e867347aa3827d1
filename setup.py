"""Builds csrc/<area>/<name>.pyx as fastml._native.<area>.<name>.

A module that uses simd.h is compiled once per instruction set, into fastml/_native/<level>/<area>/.
FASTML_LEVELS=baseline,avx2 builds only those levels.
"""

import copy
import os
import platform
import sys
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup

PACKAGE = "fastml._native"
SHARED_UTILITIES = f"{PACKAGE}.cython_shared"
BUILD = Path("build")

AVX2 = ["-march=x86-64-v3"]
AVX512 = ["-march=x86-64-v4", "-mavx512vbmi", "-mavx512vbmi2", "-mavx512vnni", "-mprefer-vector-width=512"]
LEVELS = {"baseline": []} | ({"avx2": AVX2, "avx512": AVX512} if platform.machine() == "x86_64" else {})

# Apple's compiler understands OpenMP but leaves the runtime to Homebrew's libomp.
OPENMP_COMPILE, OPENMP_LINK = (
    (["-Xpreprocessor", "-fopenmp"], ["-lomp"]) if sys.platform == "darwin" else (["-fopenmp"],) * 2
)
COMPILE = [
    "-std=c++17",
    "-O3",
    "-g0",
    "-fno-math-errno",
    "-fno-wrapv",
    "-fno-strict-aliasing",
    "-Wno-psabi",
    *OPENMP_COMPILE,
]
DIRECTIVES = {
    "language_level": 3,
    "boundscheck": False,
    "wraparound": False,
    "cdivision": True,
    "initializedcheck": False,
    "auto_pickle": False,
    "binding": False,
}


def sources_as_package() -> Path:
    """Link csrc/ in under its import name, which is how Cython finds one module's .pxd from another."""
    link = BUILD / "include" / "fastml" / "_native"
    if not link.is_symlink():
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(os.path.relpath("csrc", link.parent))
    return BUILD / "include"


def extension(source: Path) -> Extension:
    return Extension(
        f"{PACKAGE}.{source.parent.name}.{source.stem}",
        [str(source)],
        include_dirs=["csrc/common", numpy.get_include()],
        define_macros=[("NPY_NO_DEPRECATED_API", "NPY_2_0_API_VERSION")],
        extra_compile_args=COMPILE,
        extra_link_args=OPENMP_LINK,
        language="c++",
    )


def at_level(module: Extension, level: str) -> Extension:
    """Object files are named after their source, so each level includes the C++ from a file of its own."""
    generated = Path(module.sources[0])
    wrapper = generated.with_suffix(f".{level}.cpp")
    if not wrapper.exists():
        wrapper.write_text(f'#include "{generated.name}"\n')
    variant = copy.deepcopy(module)
    variant.name = module.name.replace(PACKAGE, f"{PACKAGE}.{level}")
    variant.sources = [str(wrapper)]
    variant.depends += [str(generated), *map(str, Path("csrc/common").glob("*.h"))]
    variant.extra_compile_args += LEVELS[level]
    return variant


def variants(module: Extension) -> list[Extension]:
    if '#include "simd.h"' not in Path(module.sources[0]).read_text():
        return [module]
    return [at_level(module, level) for level in os.environ.get("FASTML_LEVELS", ",".join(LEVELS)).split(",")]


def prepare_for_inplace_build(extensions: list[Extension]) -> None:
    """Make the folders that it copies into, and remove earlier modules that could shadow the new ones."""
    wanted = {Path(*built.name.split(".")) for built in extensions}
    for path in wanted:
        path.parent.mkdir(parents=True, exist_ok=True)
    for library in Path("fastml/_native").rglob("*.so"):
        if library.with_name(library.name.partition(".")[0]) not in wanted:
            library.unlink()


if __name__ == "__main__":
    (BUILD / "cython").mkdir(parents=True, exist_ok=True)
    modules = cythonize(
        [extension(source) for source in sorted(Path("csrc").glob("*/*.pyx"))]
        + [Extension(SHARED_UTILITIES, ["cython_shared.c"], extra_compile_args=["-O2", "-g0"])],
        build_dir=str(BUILD / "cython"),
        include_path=[str(sources_as_package())],
        shared_utility_qualified_name=SHARED_UTILITIES,
        compiler_directives=DIRECTIVES,
        nthreads=os.cpu_count(),
    )
    extensions = [variant for module in modules for variant in variants(module)]
    prepare_for_inplace_build(extensions)
    setup(ext_modules=extensions, options={"build_ext": {"parallel": os.cpu_count()}})
