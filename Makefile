REQUIRED_VERSION := $(shell cat .python-version)
# $(call check_version,INTERPRETER) succeeds when INTERPRETER is REQUIRED_VERSION or later.
check_version = $(1) -c 'import sys; sys.exit(sys.version_info < tuple(map(int, "$(REQUIRED_VERSION)".split("."))))' 2>/dev/null
ifndef PYTHON
CANDIDATES := python$(REQUIRED_VERSION) python3 .venv/bin/python
PYTHON := $(or $(shell for name in $(CANDIDATES); do $(call check_version,$$name) && echo $$name && break; done),python3)
endif
PRINT_VERSION := -c 'import sys; print("%d.%d" % sys.version_info[:2])' 2>/dev/null
BIN := .venv/bin
PINS := pyproject.toml requirements.txt requirements-extras.txt

.PHONY: install demo test test-slow lint bench translations verify-interpreter

install: .venv/with-local

demo: install
	@$(BIN)/evaldesk demo

test: .venv/with-dev
	$(BIN)/pytest -q -n 4 --dist worksteal -m "not slow"

test-slow: .venv/with-dev
	$(BIN)/pytest -q -n 4 --dist worksteal -m slow

lint: .venv/with-local .venv/with-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Adds new message ids to each catalogue, and removes unused ones. NEW=es starts a catalogue.
translations: .venv/with-dev
	$(BIN)/pybabel -q extract -F pyproject.toml --no-location --no-wrap --sort-output --project Evaldesk -o .venv/messages.pot .
	$(BIN)/pybabel -q update -i .venv/messages.pot -d bot/i18n/locales --no-wrap --no-fuzzy-matching \
		--ignore-obsolete --ignore-pot-creation-date $(if $(NEW),--init-missing -l $(NEW))

bench: .venv/with-dev
	$(BIN)/python -m benchmarks $(ONLY)

# This recipe runs every time. It changes pyvenv.cfg, and so causes a reinstall, only when it creates .venv.
.venv/pyvenv.cfg: verify-interpreter
	@version=$$($(PYTHON) $(PRINT_VERSION)); \
	if ! $(call check_version,$(PYTHON)); then \
		echo "Evaldesk needs Python $(REQUIRED_VERSION) or later, and $(PYTHON) is $${version:-not available}." \
			"Install it, or name it: make PYTHON=/path/to/python$(REQUIRED_VERSION)" >&2; \
		exit 1; \
	elif [ "$$($(BIN)/python $(PRINT_VERSION))" != "$$version" ] || [ ! -x $(BIN)/pip ]; then \
		echo "Creating .venv with Python $$version"; \
		$(PYTHON) -m venv --clear .venv; \
	fi

.venv/with-%: $(PINS) .venv/pyvenv.cfg
	@echo "Installing Evaldesk and its '$*' extra into .venv"
	@$(BIN)/pip install --quiet --disable-pip-version-check -r requirements.txt -c requirements-extras.txt -e '.[$*]'
	@$(BIN)/python -m compileall -q bot storage prompts
	@touch $@
