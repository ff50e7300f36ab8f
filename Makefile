VENV = .venv
BIN = $(VENV)/bin
PYTHON_VERSION := $(shell cat .python-version)

# uv finds or downloads the interpreter in .python-version. Without uv on the PATH, any python3 installs it into .uv.
LOCAL_UV = .uv/bin/uv
UV := $(or $(shell command -v uv 2>/dev/null),$(LOCAL_UV))
# Python normally caches the bytecode of the modules that it imports, which are a small part of those installed.
COMPILE_OPTION = $(if $(PYTHONDONTWRITEBYTECODE),--compile-bytecode)
INSTALL = $(UV) pip install --quiet $(COMPILE_OPTION) --python $(VENV) --only-binary :all: --constraints constraints.txt --editable
# The name holds the version, so that an environment of another Python is replaced.
VENV_STAMP = $(VENV)/python-$(PYTHON_VERSION)
LINT_PACKAGE = $(VENV)/lint/smogcast

.PHONY: demo test lint constraints

demo: $(VENV)/installed
	$(BIN)/smogcast demo

# There is a worker for each core, so further BLAS and OpenMP threads would only spin.
test: $(VENV)/ready
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n auto

lint: $(VENV)/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/basedpyright
	@# import-linter needs the three packages under one directory named smogcast.
	rm -rf $(LINT_PACKAGE) && mkdir -p $(LINT_PACKAGE) && cp -R models state pipelines $(LINT_PACKAGE)
	touch $(LINT_PACKAGE)/__init__.py && rm -r $(LINT_PACKAGE)/pipelines/_toplevel
	PYTHONPATH=$(dir $(LINT_PACKAGE)) $(BIN)/lint-imports --no-cache

constraints: | $(UV)
	$(UV) pip compile --quiet --upgrade --all-extras --universal --only-binary :all: --no-header --no-annotate \
		pyproject.toml --output-file constraints.txt

# Run outside the checkout, where pyenv's python3 does not depend on .python-version.
$(LOCAL_UV):
	cd / && python3 -m venv "$(CURDIR)/.uv"
	.uv/bin/python -m pip install --quiet --disable-pip-version-check --only-binary :all: uv

$(VENV_STAMP): | $(UV)
	@$(UV) venv --quiet --clear --python $(PYTHON_VERSION) $(VENV) || { \
		echo "smogcast needs Python $(PYTHON_VERSION): install it from python.org or your package manager, then run make again." >&2; \
		exit 1; }
	touch $@

$(VENV)/installed: pyproject.toml constraints.txt $(VENV_STAMP) | $(UV)
	$(INSTALL) .
	touch $@

$(VENV)/ready: pyproject.toml constraints.txt $(VENV_STAMP) | $(UV)
	$(INSTALL) '.[test,lint,cluster]'
	touch $@ $(VENV)/installed

include deploy/flink/cluster.mk
