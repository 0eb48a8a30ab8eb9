PYTHON ?= python$(shell cat .python-version)
CONDA ?= $(firstword $(foreach tool,micromamba mamba conda,$(shell command -v $(tool))))
ENV = .conda
RUN = PATH="$(CURDIR)/$(ENV)/bin:$$PATH" RETICULATE_PYTHON="$(CURDIR)/$(ENV)/bin/python"

.PHONY: demo test lint lint-r test-python test-r document models benchmarks

demo: .venv/.installed
	.venv/bin/tagclear demo --out demo --force

test: lint test-python test-r

lint: lint-r
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy
	$(RUN) actionlint .github/workflows/*.yml

lint-r: $(ENV)/.installed
	$(RUN) Rscript -e 'lints <- lintr::lint_package(); print(lints); quit(status = length(lints) > 0)'

test-python: $(ENV)/.installed
	$(RUN) pytest -q -n auto --maxprocesses 4

test-r: $(ENV)/.installed
	$(RUN) bash .ci/check-r

document: $(ENV)/.installed
	$(RUN) Rscript -e 'roxygen2::roxygenise(load_code = "source")'

models: .venv/.installed
	.venv/bin/python -m tagclear.workflows.training.retrain inst/models

benchmarks: $(ENV)/.installed
	$(RUN) python benchmarks/run.py $(CASES)

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	.venv/bin/python -m pip install --quiet --editable .
	touch $@

$(ENV)/.created: environment.yml
	@test -n "$(CONDA)" || { echo "make test needs micromamba, mamba or conda on the PATH"; exit 1; }
	if test -d "$(ENV)/conda-meta"; then "$(CONDA)" env update --quiet --prefix "$(CURDIR)/$(ENV)" --file environment.yml $(if $(findstring mamba,$(notdir $(CONDA))),--yes); \
	else "$(CONDA)" env create --quiet --yes --prefix "$(CURDIR)/$(ENV)" --file environment.yml; fi
	touch "$@"

$(ENV)/.installed: $(ENV)/.created pyproject.toml
	$(RUN) python -m pip install --quiet --editable ".[test]"
	touch "$@"
