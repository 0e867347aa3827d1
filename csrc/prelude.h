// What nearly every generated module includes. setup.py compiles it once for each level instead of once for each module.
#define PY_SSIZE_T_CLEAN
#define CYTHON_CCOMPLEX 0  // nothing here is complex, and <complex> is slow to read
#include <Python.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <ios>
#include <mutex>
#include <stdexcept>
#include <typeinfo>
#include <vector>
#if defined(__SSE2__)
#include <immintrin.h>
#endif
