// What nearly every generated module includes. setup.py compiles it once for each level instead of once for each module.
#define PY_SSIZE_T_CLEAN
#define CYTHON_CCOMPLEX 0  // nothing here is complex, and <complex> is slow to read
#define CYTHON_USE_PYLONG_INTERNALS 0  // each module would get its own long copy of every integer conversion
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

// Calls in place of inline counting make a tenth less code to compile. No kernel's loop counts references.
#undef Py_INCREF
#undef Py_XINCREF
#undef Py_DECREF
#undef Py_XDECREF
#define Py_INCREF(object) Py_IncRef((PyObject*)(object))
#define Py_DECREF(object) Py_DecRef((PyObject*)(object))
#define Py_XINCREF Py_INCREF
#define Py_XDECREF Py_DECREF
