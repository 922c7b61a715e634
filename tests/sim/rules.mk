# `make sim` runs HISTORIES histories from the seed FROM on, and `make sim SEED=n` prints one.
# `make sim-mutants` checks that each patch in tests/sim/mutants makes some history fail.
HISTORIES ?= 100000
FROM ?= 1
TEST_HISTORIES ?= 750
MUTANTS ?= $(basename $(notdir $(wildcard tests/sim/mutants/*.sed)))
# Other targets give SEED a default.
SIM_SEED := $(if $(filter command environment,$(origin SEED)),$(SEED))

SIM := $(BUILD)/tests/simulator
SIM_PARTS := $(patsubst %.c,$(BUILD)/%.o,$(wildcard tests/sim/*.c)) $(BUILD)/libcachetail.a
SIM_LINK = $(CC) $(CFLAGS) $(SANITIZERS) $(LDFLAGS) -o $@ $^ $(LIBRARIES)
# Unless it is sanitized, it has a build of its own without LTO, in which a mutant links at once.
SIM_MAKE = $(SUBMAKE) -s -j$(JOBS) $(if $(SANITIZE),,BUILD=build/sim CFLAGS='-O2 -g')

.PHONY: sim sim-run sim-mutants test-sim

test-programs: $(SIM)

$(SIM): $(SIM_PARTS)
	@$(SIM_LINK)

sim:
	@$(SIM_MAKE) sim-run

sim-run: $(SIM)
	@$(SIM) $(if $(SIM_SEED),--seed $(SIM_SEED),--from $(FROM) --histories $(HISTORIES) --jobs $(JOBS))

# A history must be the same in another process, and whichever histories came before it there.
test-sim: $(SIM)
	@$(SIM) --digests --from 1 --histories 60 | tail -n 30 >$(SIM).digests
	@$(SIM) --digests --from 31 --histories 30 | diff $(SIM).digests -
	@G_SLICE=always-malloc $(SIM) --histories $(TEST_HISTORIES) --jobs $(JOBS) >$(SIM).log 2>&1 || \
	    { cat $(SIM).log; exit 1; }
	@echo "$(SIM): $$(tail -n 1 $(SIM).log)"

sim-mutants:
	@$(SIM_MAKE) -k $(MUTANTS:%=sim-kill-%)

# The mutated file comes before the library, and so takes the place of the one in there.
$(BUILD)/mutants/%.o: tests/sim/mutants/%.sed $(BUILD)/libcachetail.a
	@mkdir -p $(@D)
	@tests/sim/mutate $< >$(@:.o=.c)
	@$(CC) $(COMPILE) -w $(CFLAGS) $(SANITIZERS) -c -o $@ $(@:.o=.c) \
	    -I$$(dirname $$(sed -n 's/^# File: //p' $<))

$(BUILD)/mutants/%.sim: $(BUILD)/mutants/%.o $(SIM_PARTS)
	@$(SIM_LINK)

sim-kill-%: $(BUILD)/mutants/%.sim $(SIM)
	@tests/sim/kill-mutant tests/sim/mutants/$*.sed $^ $(FROM) $(HISTORIES)
