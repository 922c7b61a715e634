# Targets for developers: tests, linters and the demo. docs/testing.md describes them.
CACHE := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/cachetail
VENV := $(CACHE)/venv
PYTHON := PYTHONPATH=tests $(VENV)/bin/python
INSTALL_DEPENDENCIES := tests/install-dependencies $(VENV)
JOBS ?= $(shell nproc)
# Scenarios mostly wait, so a worker more than there are cores; each has its own servers.
WORKERS ?= $(shell echo $$(($(JOBS) < 5 ? $(JOBS) + 1 : 6)))
PYTEST = $(VENV)/bin/pytest -c tests/pyproject.toml -q
PYTEST_PARALLEL = $(PYTEST) -n $(WORKERS) --dist worksteal --durations 10 $(ARGS)
# pkg-config is asked as a recipe is expanded, so whatever follows an installation is a sub-make.
SUBMAKE = $(MAKE) --no-print-directory
JOURNAL ?= sqlite

UNIT_TESTS := $(patsubst tests/unit/%.c,$(BUILD)/tests/%,$(wildcard tests/unit/*_test.c))
DRIVERS := $(patsubst tests/drivers/%.c,$(BUILD)/tests/%,$(wildcard tests/drivers/*.c))
FILES ?= $(SOURCES) $(COMMANDS) $(wildcard tests/*/*.c)
HEADERS := $(wildcard include/cachetail/*/*.h src/*/*.h src/*/*/*.h cmd/*.h tests/*/*.h)

.PHONY: test test-dependencies test-build test-programs test-unit test-scenarios test-matrix \
	test-newest test-newest-build test-newest-mariadb test-newest-redis-8 test-newest-valkey \
	test-newest-kafka test-queries test-oracle-client \
	lint lint-format lint-warnings lint-structure lint-python tidy demo

# Goes on after a step fails, so that one run shows every failure. The linters use the time
# that scenarios spend waiting, and clang's analyzer follows fewer paths than in `make lint`.
test: test-build
	@nice $(SUBMAKE) SANITIZE=1 ANALYZER_NODES=10000 lint >build/lint.log 2>&1 & \
	$(SUBMAKE) -j1 -k SANITIZE=1 test-unit test-sim test-oracle-client test-scenarios; \
	status=$$?; wait $$! || status=1; cat build/lint.log; exit $$status

test-dependencies:
	@$(INSTALL_DEPENDENCIES) build servers kafka python test

# Tests of memory use need the plain binary. The servers download while the compiler works.
test-build: test-dependencies
	@$(PYTHON) -m stack.prepare & \
	$(SUBMAKE) -j$(JOBS) SANITIZE=1 test-programs && $(SUBMAKE) -j$(JOBS) SANITIZE= all; \
	built=$$?; wait $$! && exit $$built

test-programs: $(BUILD)/cachetail $(UNIT_TESTS) $(DRIVERS)

$(UNIT_TESTS): $(BUILD)/tests/%: $(BUILD)/tests/unit/%.o $(BUILD)/libcachetail.a
	@$(CC) $(CFLAGS) $(SANITIZERS) $(LDFLAGS) -o $@ $^ $(LIBRARIES)

$(DRIVERS): $(BUILD)/tests/%: $(BUILD)/tests/drivers/%.o $(BUILD)/libcachetail.a
	@$(CC) $(CFLAGS) $(SANITIZERS) $(LDFLAGS) -o $@ $^ $(LIBRARIES)

test-unit: $(UNIT_TESTS)
	@status=0; for test in $^; do \
	    if G_SLICE=always-malloc timeout 300 $$test >$$test.log 2>&1; \
	    then echo "$$test: $$(grep -c '^ok' $$test.log) passed"; \
	    else cat $$test.log; echo "$$test: FAILED"; status=1; fi; \
	done; exit $$status

test-scenarios:
	$(PYTEST_PARALLEL) -m 'not matrix and not slow_app' tests/scenarios tests/apps

test-matrix: test-build
	@$(INSTALL_DEPENDENCIES) matrix
	$(PYTEST_PARALLEL) -m matrix tests/scenarios; status=$$?; $(SUBMAKE) -k test-newest && exit $$status

# The scenarios that bear on each server, on its newest release, with the newest librdkafka and hiredis.
NEWEST = CACHETAIL_BIN=build/newest/cachetail $(PYTEST_PARALLEL) -m 'not matrix'

test-newest: test-newest-mariadb test-newest-redis-8 test-newest-valkey test-newest-kafka

test-newest-build: test-build
	@path=$$($(PYTHON) -m stack.prepare --newest-libraries) && PKG_CONFIG_PATH=$$path $(SUBMAKE) -j$(JOBS) SANITIZE=1 \
	    BUILD=build/newest CFLAGS=-O0 build/newest/cachetail $(DRIVERS:$(BUILD)/%=build/newest/%)

test-newest-mariadb: test-newest-build
	NEWEST_MARIADB=1 $(NEWEST) -k mariadb tests/scenarios

test-newest-redis-8 test-newest-valkey: test-newest-%: test-newest-build
	REDIS=$* $(NEWEST) -k 'not kafka and not mariadb' $(addprefix tests/scenarios/,target value serve)

test-newest-kafka: test-newest-build
	$(NEWEST) -k kafka tests/scenarios

QUERY_SEEDS ?= 20
test-queries: test-build
	QUERY_SEEDS=$(QUERY_SEEDS) $(PYTEST_PARALLEL) -rP --show-capture=stdout \
	    tests/scenarios/query/test_random_queries.py -k few_others

# With no prefix to be had, stack.prepare has said so.
test-oracle-client:
	@prefix=$$($(PYTHON) -m stack.prepare --oracle-client) || exit; [ -n "$$prefix" ] || exit 0; \
	$(SUBMAKE) -j$(JOBS) SANITIZE= BUILD=build/oracle CFLAGS='-O0 -Werror' \
	    MYSQL_CFLAGS="-I$$prefix/include/mysql" \
	    MYSQL_LIBS="$$prefix/lib/libmysqlclient.so -Wl,-rpath,$$prefix/lib" all && \
	CACHETAIL_BIN=build/oracle/cachetail $(PYTEST) tests/scenarios/source/test_client_library.py

lint: test-dependencies
	@$(SUBMAKE) -k lint-format lint-warnings lint-structure lint-python tidy

lint-format:
	@clang-format --dry-run --Werror $(FILES) $(HEADERS)

# tests/lint reads from these object files which function uses which.
lint-warnings:
	@$(SUBMAKE) -k -j$(JOBS) SANITIZE= BUILD=build/lint \
	    CFLAGS='-O0 -Werror -ffunction-sections -fdata-sections' all >/dev/null

lint-structure: lint-warnings
	@$(PYTHON) -m lint build/lint

lint-python:
	@$(VENV)/bin/ruff check --quiet --no-cache tests
	@$(VENV)/bin/ruff format --quiet --no-cache --diff tests
	@$(VENV)/bin/mypy --config-file tests/pyproject.toml --cache-dir build/mypy tests/stack tests/lint

ANALYZER_NODES ?= 225000

# Clang 14 calls a variable unused if only its clean-up uses it; lint-warnings finds the real ones.
tidy: $(GENERATED)
	@printf '%s\n' $(FILES) | xargs -P$(JOBS) -I{} \
	    clang-tidy --quiet {} -- $(COMPILE) -Wno-unused-variable -fno-caret-diagnostics \
	    -Xclang -analyzer-config -Xclang max-nodes=$(ANALYZER_NODES)

demo:
	$(if $(filter sqlite kafka,$(JOURNAL)),,$(error JOURNAL is "$(JOURNAL)": use sqlite or kafka))
	@$(INSTALL_DEPENDENCIES) build servers python $(filter kafka,$(JOURNAL))
	@echo 'Building cachetail.'
	@$(SUBMAKE) -s -j$(JOBS) SANITIZE= all >/dev/null
	@CACHETAIL_BIN=build/cachetail $(PYTHON) tests/demo.py $(JOURNAL)

include $(wildcard tests/*/rules.mk)
