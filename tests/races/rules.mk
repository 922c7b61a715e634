# `make test-races` runs mixed loads under ThreadSanitizer: faults in every part, and then the
# scenarios in which threads share the most.
RACE_FAULTS ?= 20
RACE_SCENARIOS := serve value service query/test_following.py source/test_lookback.py \
	$(addprefix target/test_,shortcut.py sets.py backlogs.py)
WRAPPED = $(sort $(shell sed -nE 's/^(SHOW.|.*__wrap_)(g_\w+).*/\2/p' tests/races/visible.c))

.PHONY: test-races races-build

test-races: races-build
	CACHETAIL_BIN=build/races/watched $(PYTHON) -m chaos --seed $(SEED) --seeds 1 \
	    --faults $(RACE_FAULTS) --readers plain lease
	CACHETAIL_BIN=build/races/watched $(PYTEST_PARALLEL) -m 'not matrix' \
	    $(addprefix tests/scenarios/,$(RACE_SCENARIOS))

races-build: test-build
	@$(SUBMAKE) -s -j$(JOBS) SANITIZE=1 BUILD=build/races SANITIZERS=-fsanitize=thread \
	    build/races/watched

$(BUILD)/watched: $(COMMANDS:%.c=$(BUILD)/%.o) $(BUILD)/tests/races/visible.o $(BUILD)/libcachetail.a
	@$(CC) $(CFLAGS) $(SANITIZERS) $(LDFLAGS) $(WRAPPED:%=-Wl,--wrap=%) -o $@ $^ $(LIBRARIES)
