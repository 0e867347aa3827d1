# Every target sets up what it needs in $(VENV). Nothing is installed anywhere else.

PYTHON ?= python3
OLDEST_PYTHON ?= python3.11
VENV ?= .venv
BIN := $(VENV)/bin
NATIVE_SOURCES := $(wildcard csrc/*.h csrc/*/*)
PORTABLE_TESTS := tests/test_contract.py tests/test_ecosystem.py
LOWER_LEVELS = $(shell $(BIN)/python -c "from fastml._native import levels; print(*levels[:-1])")

# pip skips compiling the dependencies to bytecode, so Python must keep what it compiles of them.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test compat versions sanitize lint docs bench installs build clean
.PRECIOUS: $(VENV)/%.installed

demo: build $(VENV)/demo.installed
	$(BIN)/python examples/demo.py $(if $(DATA),--data "$(DATA)") $(if $(TARGET),--target "$(TARGET)")

# The lower instruction sets run alongside the best one.
test: build $(VENV)/test.installed
	for level in $(LOWER_LEVELS); do FASTML_SIMD=$$level $(BIN)/python -m pytest -q -m native || exit; done & \
		$(BIN)/python -m pytest -q; best=$$?; wait $$! && exit $$best

# scikit-learn's own tests, on fastml. FAMILIES="svm tree" runs only those.
compat: build $(VENV)/compat.installed
	$(BIN)/python -m compat $(FAMILIES)

# The newest dependencies share the usual build. The oldest, on Python 3.11, need one of their own, at one level.
versions: build
	$(BIN)/python -m venv $(VENV)-newest
	$(BIN)/python compat/requirements.py newest | $(VENV)-newest/bin/pip install -q --no-compile -U -r /dev/stdin
	$(VENV)-newest/bin/python -m pytest -q $(PORTABLE_TESTS)
	$(OLDEST_PYTHON) -m venv $(VENV)-oldest
	$(BIN)/python compat/requirements.py oldest | $(VENV)-oldest/bin/pip install -q --no-compile -r /dev/stdin
	rm -rf build/oldest/fastml build/oldest/csrc && mkdir -p build/oldest
	cp -Rp csrc fastml setup.py pyproject.toml README.md build/oldest
	cd build/oldest && FASTML_LEVELS=baseline $(abspath $(VENV))-oldest/bin/python setup.py -q build_ext --inplace
	$(VENV)-oldest/bin/python -m pytest -q -o pythonpath="build/oldest ." $(PORTABLE_TESTS)

# See docs/safety.md. LEVEL=avx2 picks an instruction set; TESTS="tests/safety -x" replaces pytest's arguments.
LEVEL ?= $(if $(shell grep -sm1 avx512bw /proc/cpuinfo),avx512,$(if $(shell grep -sm1 avx2 /proc/cpuinfo),avx2,baseline))
CHECKED := build/checked/lib
SANITIZED := PYTHONSAFEPATH=1 PYTHONPATH="$(abspath $(CHECKED)):$(CURDIR)" \
	LD_PRELOAD="$$($(CXX) -print-file-name=libasan.so) $$($(CXX) -print-file-name=libstdc++.so)" \
	ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1:verify_asan_link_order=0:quarantine_size_mb=32:$$ASAN_OPTIONS \
	UBSAN_OPTIONS=halt_on_error=1:print_stacktrace=1:$$UBSAN_OPTIONS

sanitize: $(VENV)/build.installed $(VENV)/test.installed
	FASTML_CHECKED=1 FASTML_LEVELS=$(LEVEL) $(BIN)/python setup.py -q build --build-lib $(CHECKED)
	$(SANITIZED) $(BIN)/python -m pytest -q -m "" --capture=sys -o pythonpath= \
		-W error::pytest.PytestUnraisableExceptionWarning $(TESTS)

lint: $(VENV)/lint.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PATH="$(abspath $(BIN)):$$PATH" cython-lint csrc/*/*.pyx csrc/*/*.pxd
	$(BIN)/mypy

# The generated parts of the manual.
docs: build $(VENV)/test.installed
	$(BIN)/python -m docs.api
	$(BIN)/python -m benchmarks.chart

# RACES=boost-tall picks races; DATA=folder gives the real data sets; DOCS=1 updates docs/benchmarks.md.
bench: build $(VENV)/bench.installed
	for rival in $$(cat benchmarks/rivals.txt); do $(BIN)/pip install -q $$rival || echo "Racing without $$rival"; done
	$(BIN)/python -m pytest benchmarks -q -rs --benchmark-quiet \
		$(if $(RACES),-k "$(RACES)") $(if $(DATA),--data "$(DATA)") $(if $(DOCS),--write-docs)

# CASES="sdist wheel" picks cases; NEWEST=path/to/python names the newest Python. Works in a temporary folder.
installs: | $(BIN)/python
	$(BIN)/python checks/installs.py $(CASES) $(if $(NEWEST),--newest "$(NEWEST)")

build: $(VENV)/built

$(VENV)/built: $(VENV)/build.installed setup.py $(NATIVE_SOURCES)
	$(BIN)/python setup.py -q build_ext --inplace
	$(BIN)/python -c "import os, site; print(os.getcwd(), file=open(site.getsitepackages()[0] + '/fastml.pth', 'w'))"
	touch $@

$(VENV)/%.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -c "import tomllib; p = tomllib.load(open('pyproject.toml', 'rb')); \
		print(*p['project']['dependencies'], *p['dependency-groups']['$*'], sep='\n')" > $(VENV)/$*.txt
	$(BIN)/pip install -q --no-compile -r $(VENV)/$*.txt
	touch $@

$(BIN)/python:
	@$(PYTHON) -c "import sys; sys.exit(sys.version_info < (3, 11) and 'fastml needs Python 3.11+: set PYTHON=...')"
	$(PYTHON) -m venv $(VENV)

clean:
	rm -rf build $(VENV)/built
	find fastml -name '*.so' -delete
