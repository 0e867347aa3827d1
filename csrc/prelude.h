// What nearly every generated module includes. setup.py compiles it once for each level instead of once for each module.
#define PY_SSIZE_T_CLEAN
#define CYTHON_CCOMPLEX 0  // nothing here is complex, and <complex> is slow to read
#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#include <Python.h>
#include <numpy/arrayobject.h>
#include <numpy/arrayscalars.h>
#include <numpy/ufuncobject.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <ios>
#include <stdexcept>
#include <typeinfo>
#include <vector>

#include "simd.h"
