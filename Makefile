# Each target installs what it needs. ARGS goes to the program: make run ARGS="--workers 2"
PYTHON ?= python3
BIN := .venv/bin
PACKAGES := PYTHON=$(PYTHON) scripts/install-packages

.PHONY: run check test test-newer test-kernel lint bench conformance horizon interop adoption ansible ironic bytecode clean

run: .venv/has-client bytecode
	@$(PACKAGES) lab || echo "Going on: the API works without them, but no packets flow."
	exec $(BIN)/kaon serve $(ARGS)

# The quick loop: lint, types and the tests that need no daemon.
check: lint bytecode .venv/os-net-config/bin/os-net-config
	$(BIN)/pytest -n 2 --dist loadgroup --no-loadscope-reorder -m quick $(ARGS)

# Without its cache, pytest spends 5 s in each worker on rewriting assertions.
check test: export PYTHONDONTWRITEBYTECODE :=

test: lint bytecode .venv/os-net-config/bin/os-net-config
	@$(PACKAGES) lab test || echo "Going on: the tests that need them skip, or fail in CI."
	scripts/run-tests '' $(ARGS)

# Every test that uses OVN, on Debian 13's.
test-newer: .venv/has-dev bytecode
	@$(PACKAGES) lab test
	ovn=$$(scripts/debian13 ovn) && PATH=$$ovn:$$PATH scripts/run-tests ovn --ovn-release 25.03 $(ARGS)

# A few packet tests on the kernel datapath, under Debian 13's kernel in qemu. Each takes minutes.
test-kernel: .venv/has-dev bytecode
	@$(PACKAGES) lab test
	ovn=$$(scripts/debian13 ovn) && PATH=$$ovn:$$PATH scripts/in-kernel \
	    $(BIN)/pytest --verbose -m kernel -o testpaths="tests/kernel tests/lab" $(ARGS)

lint: .venv/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/has-dev bytecode
	@$(PACKAGES) lab test bench
	$(BIN)/python benchmarks/run.py $(ARGS)

conformance: .venv/has-dev bytecode
	@$(PACKAGES) lab test
	$(BIN)/python conformance/run.py $(ARGS)

# Horizon's network pages and forms, without a browser.
horizon: .venv/has-dev bytecode
	@$(PACKAGES) lab
	$(BIN)/python conformance/horizon_pages.py

# A real Nova against Kaon and two lab hosts. It needs root.
interop: .venv/has-dev bytecode
	@$(PACKAGES) lab interop $(if $(filter --libvirt,$(ARGS)),libvirt)
	$(BIN)/pytest interop --verbose --disable-warnings $(ARGS)

# From a real Neutron to Kaon and back, on two lab hosts. It needs root.
adoption: .venv/has-dev bytecode
	@$(PACKAGES) lab adoption
	$(BIN)/pytest adoption --verbose --disable-warnings $(ARGS)

# As an installed wheel has it. Under PYTHONDONTWRITEBYTECODE, every start would compile it anew.
bytecode: | $(BIN)/pip
	@$(BIN)/python -m compileall -q src

# In an environment of its own: Ansible is large, and its modules fail on the newest SDK.
ansible: .venv/has-dev
	$(PYTHON) -m venv .venv/ansible
	.venv/ansible/bin/pip install --quiet --disable-pip-version-check ansible==12.3.0 openstacksdk==4.8.0
	$(BIN)/python scripts/check_ansible.py .venv/ansible/bin/ansible-playbook

# `kaon provision` against a real Ironic, which is too large for `make test`.
ironic: .venv/has-dev bytecode
	$(PYTHON) -m venv .venv/ironic
	.venv/ironic/bin/pip install --quiet --disable-pip-version-check ironic==39.0.0
	$(BIN)/pytest tests/provision/with_ironic.py $(ARGS)

# In an environment of its own, since it pins an old setuptools.
.venv/os-net-config/bin/os-net-config: | $(BIN)/pip
	$(PYTHON) -m venv --without-pip .venv/os-net-config
	$(BIN)/pip --python .venv/os-net-config install --quiet --disable-pip-version-check os-net-config==18.1.0

clean:
	rm -rf .venv .adoption .conformance .hypothesis .import_linter_cache .interop .mypy_cache .pytest_cache .ruff_cache dist
	find . -name __pycache__ -prune -exec rm -rf {} +

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Kaon needs Python 3.11 or later. Name one: make PYTHON=python3.11")'
	@$(PACKAGES) venv
	$(PYTHON) -m venv .venv

.venv/has-%: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check -c constraints.txt -e '.[$*]'
	@touch $@
