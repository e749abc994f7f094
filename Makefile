PYTHON ?= python3
PORT ?= 8501
VENV := .venv
BIN := $(VENV)/bin
RAG_VENV := .venv-rag
RAG_PIP := $(RAG_VENV)/bin/python -m pip install --quiet --disable-pip-version-check
LOWEST := .venv-lowest
# LiteLLM pins much that the server uses too, so the tests run it from an environment of its own.
LITELLM_VENV := .venv-litellm
LITELLM_PINS := tests/integrations/litellm-constraints.txt
NODE_CLIENT := .venv-node
FAST := -m 'not slow' tests/test_layout.py $(addprefix tests/dashboard/test_,csv_text.py export.py streamlit_compat.py) \
	$(addprefix tests/,model insights store queries controlplane collectors sdk released)
# Only what the fast tests need, since the other test tools would hold some dependencies above their lower bounds.
SDK_TEST_TOOLS := pytest pytest-timeout hypothesis openai anthropic aiohttp botocore requests fastapi numpy uvloop
SERVER_TEST_TOOLS := $(SDK_TEST_TOOLS) pytest-xdist playwright psutil trustme
TORCH = $(shell grep ^torch examples/rag/requirements.txt)

ifneq ($(shell command -v uv),)
CREATE := uv venv --quiet --python '>=3.11'
WITH_PIP := --seed
PIP = uv pip install --quiet --compile-bytecode --python $(1)/bin/python
else
CREATE := $(PYTHON) -m venv
PIP = $(1)/bin/python -m pip install --quiet --disable-pip-version-check
endif
INSTALL := $(call PIP,$(VENV)) --constraint constraints.txt

.PHONY: demo install test test-fast test-lowest lint rag-example constraints

# The dashboard on a throw-away store, with a simulated RAG service running.
demo: install
	@exec $(BIN)/breakerboard demo --port $(PORT)

# A RAG service with real models. ARGS=load and ARGS=experiment run its other commands.
rag-example: $(RAG_VENV)/installed
	@exec $(RAG_VENV)/bin/python -m examples.rag $(ARGS)

install: $(VENV)/installed

# Three workers even on two cores, since a test spends a third of its time waiting for the servers it started.
test: $(VENV)/installed-dev $(LITELLM_VENV)/installed $(NODE_CLIENT)/installed
	$(BIN)/python -m pytest --numprocesses 3 --dist loadscope

# The rules, the SDK and the store, with no browser and no outside program.
test-fast: $(VENV)/installed-dev
	$(BIN)/python -m pytest --numprocesses 2 $(FAST)

# The fast tests with the oldest versions that each pyproject.toml allows: for the server, then for the SDK alone.
# That leaves out the tests which need the server or its prices. Needs uv.
test-lowest:
	$(call lowest,.,$(LOWEST)/server,--editable . $(SERVER_TEST_TOOLS))
	$(LOWEST)/server/bin/python -m pytest --numprocesses 2 $(FAST)
	$(call lowest,sdk,$(LOWEST)/sdk,--editable sdk $(SDK_TEST_TOOLS))
	$(LOWEST)/sdk/bin/python -m pytest -m 'not slow' -p tests.support.environment --confcutdir tests/sdk \
		--ignore tests/sdk/live --ignore tests/sdk/runtime/test_usage.py tests/sdk

# Makes the environment $(2) and installs $(3), with each dependency of the project in $(1) at its lower bound.
define lowest
uv venv --quiet --clear --python 3.11 $(2)
uv pip compile --quiet --python $(2)/bin/python --resolution lowest-direct --no-deps $(1)/pyproject.toml -o $(2)/pins.txt
uv pip install --quiet --python $(2)/bin/python --constraint $(2)/pins.txt $(3)
endef

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Pins the newest versions that fit pyproject.toml. Needs uv.
constraints:
	uv pip compile --quiet --universal --python-version 3.11 --extra dev --upgrade --no-header --no-annotate \
		pyproject.toml --output-file constraints.txt
	echo 'litellm[proxy]' | uv pip compile --quiet --universal --python-version 3.11 --upgrade --no-header --no-annotate \
		- --output-file $(LITELLM_PINS)

$(BIN)/python:
	$(CREATE) $(VENV)

$(VENV)/installed: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing Breakerboard into $(VENV)"
	@$(INSTALL) --editable .
	@touch $@

$(VENV)/installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing Breakerboard and its test tools into $(VENV)"
	@$(INSTALL) --editable '.[dev]'
	@touch $@ $(VENV)/installed

$(LITELLM_VENV)/bin/python:
	$(CREATE) $(LITELLM_VENV)

$(LITELLM_VENV)/installed: $(LITELLM_PINS) | $(LITELLM_VENV)/bin/python
	@echo "Installing LiteLLM into $(LITELLM_VENV)"
	@$(call PIP,$(LITELLM_VENV)) --constraint $(LITELLM_PINS) 'litellm[proxy]' --editable ./sdk
	@touch $@

# OpenAI's client for Node, in its last major version that runs on Node 20. Without npm, its tests are skipped.
$(NODE_CLIENT)/installed:
	@if command -v npm >/dev/null; then \
		npm install --silent --prefix $(NODE_CLIENT) --no-save --no-package-lock openai@6.30.1 && touch $@; fi

$(RAG_VENV)/bin/python:
	$(CREATE) $(WITH_PIP) $(RAG_VENV)

# On Linux a plain install of PyTorch brings gigabytes of CUDA. So its CPU build comes first: from pip's own index if
# that has it, else from wherever uv knows it to be.
$(RAG_VENV)/installed: examples/rag/requirements.txt | $(RAG_VENV)/bin/python
	@echo "Installing the example into $(RAG_VENV), about 1.4 GB with PyTorch for the CPU"
	@$(RAG_PIP) '$(TORCH)+cpu' 2>/dev/null || { $(RAG_PIP) uv && \
		$(RAG_VENV)/bin/uv pip install --quiet --python $(RAG_VENV)/bin/python --torch-backend cpu '$(TORCH)'; }
	@$(RAG_PIP) --requirement examples/rag/requirements.txt --editable ./sdk
	@touch $@
