# Any Python 3 serves to install uv. uv then finds, or fetches, the Python that .python-version names.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
UV := .uv/bin/uv
PYTHON_VERSION := $(shell cat .python-version)
INSTALL := $(UV) pip install --quiet --python $(BIN)/python \
	--constraints constraints.txt --build-constraints constraints.txt --editable
REQUIREMENTS := setup.cfg pyproject.toml constraints.txt
CREATED := $(VENV)/.python-$(PYTHON_VERSION)

.PHONY: install demo test quick lint docs benchmark constraints

install: $(VENV)/.installed-dev

demo: $(VENV)/.installed-core
	$(BIN)/glst demo

# The tests' processes outnumber the cores, so idle threads must sleep and not spin.
test: install
	OMP_WAIT_POLICY=passive OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest -n 2 --dist loadgroup

# From reading a source to scoring a cube, without training a neural network or reading real data.
QUICK := sources/cf sources/test_sources.py sources/formats/test_tables.py screening/test_screening.py \
	mesh/test_interpolation.py air2water cube/test_variables.py validation runs/test_settings.py \
	test_docstrings.py

quick: install
	env -u GLST_TEST_DATA $(BIN)/python -m pytest $(addprefix tests/,$(QUICK))

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy glst
	$(BIN)/lint-imports --no-logo

# The manual, as a site: open build/site/index.html.
docs: install
	$(BIN)/python scripts/write_reference.py
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build

benchmark: install
	$(INSTALL) ".[benchmark]"
	for script in inference full_cube whole_run scale training assimilation many_lakes air2water ingest fetch_memory analysis exports interfaces outlines; do $(BIN)/python tests/benchmarks/$$script.py || exit 1; done

# Move every library to its latest release. Run the tests before you commit the result.
constraints: | $(UV)
	$(UV) pip compile --quiet --upgrade --python-version $(PYTHON_VERSION) --no-header --no-annotate \
		--extra dev --extra benchmark --output-file constraints.txt setup.cfg

# Python starts outside this folder, since here pyenv would insist on the version in .python-version.
$(UV):
	cd / && $(PYTHON) -m venv --clear "$(CURDIR)/.uv"
	.uv/bin/python -m pip install --quiet --constraint constraints.txt uv

# An environment of another Python is replaced.
$(CREATED): | $(UV)
	$(BIN)/python --version 2>&1 | grep -qF "Python $(PYTHON_VERSION)." || \
		$(UV) venv --quiet --clear --python $(PYTHON_VERSION) $(VENV)
	touch $@

$(VENV)/.installed-core: $(CREATED) $(REQUIREMENTS) | $(UV)
	$(INSTALL) .
	touch $@

$(VENV)/.installed-dev: $(CREATED) $(REQUIREMENTS) | $(UV)
	$(INSTALL) ".[dev]"
	touch $@
