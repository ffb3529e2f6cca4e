PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test bench installs floors lint docs browser

demo: .venv/installed
	$(BIN)/neurobraid demo runs/demo

test: lint docs browser
	$(BIN)/pytest -n 2 --dist loadscope

bench: .venv/installed
	$(BIN)/python -m benchmarks $(ONLY)

# Installs a wheel and the committed tree into new environments outside the checkout, and runs the demo in each.
installs: .venv/installed
	set -e; scratch=$$(mktemp -d); trap 'rm -rf $$scratch' EXIT; \
	$(BIN)/pip wheel --quiet --no-deps --wheel-dir $$scratch .; cd $$scratch; \
	for source in neurobraid-*.whl git+file://$(CURDIR); do \
	  $(PYTHON) -m venv --clear env; env/bin/pip install --quiet -c $(CURDIR)/constraints.txt $$source; \
	  NEUROBRAID_CACHE=cache env/bin/neurobraid demo demo; rm -rf cache demo; \
	done

# Runs the demo in a new environment with the lowest version of each declared dependency.
floors: .venv/installed
	set -e; scratch=$$(mktemp -d); trap 'rm -rf $$scratch' EXIT; \
	$(BIN)/python -c 'import re, tomllib; print(*(re.sub(">=([^,]+).*", r"==\1", each) for each in \
	  tomllib.load(open("pyproject.toml", "rb"))["project"]["dependencies"]), sep="\n")' > $$scratch/floors.txt; \
	$(PYTHON) -m venv $$scratch/env; $$scratch/env/bin/pip install --quiet -c $$scratch/floors.txt .; \
	cd $$scratch; NEUROBRAID_CACHE=cache env/bin/neurobraid demo demo

docs: .venv/installed
	$(BIN)/zensical build --strict --clean

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The report pages are tested in Chromium. It is installed for root on Debian, as in CI; others may go without.
browser:
	@if command -v chromium || command -v chromium-browser || command -v google-chrome; then :; \
	elif [ "$$(id -u)" = 0 ] && command -v apt-get >/dev/null; then \
	  apt-get update -qq && apt-get install -y -qq --no-install-recommends chromium; \
	else echo "warning: Chromium is not on PATH, so the page layout tests will be skipped."; fi

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -c constraints.txt -e ".[dev]"
	touch $@
