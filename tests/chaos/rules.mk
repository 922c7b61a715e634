# `make chaos` runs FAULTS faults, shared among SEEDS seeds from SEED on. WITHOUT=settle, late-pass or
# watermark runs a copy of the source that lacks that part, and expects stale keys.
SEED ?= 1
SEEDS ?= 5
FAULTS ?= 500
# READERS=unleased stalls as the lease readers do but takes no lease, and expects stale keys too.
READERS ?= plain lease
PATCH := $(wildcard tests/sim/mutants/without-$(WITHOUT).sed)
MUTATED := $(if $(PATCH),$(shell sed -n 's/^. File: //p' $(PATCH)))
MUTANT := build/without-$(WITHOUT)

.PHONY: chaos chaos-mutant

chaos:
	$(if $(WITHOUT),$(if $(MUTATED),,$(error WITHOUT is "$(WITHOUT)": use settle, late-pass or watermark)))
	@$(INSTALL_DEPENDENCIES) build servers kafka python
	@$(SUBMAKE) -s -j$(JOBS) SANITIZE=1 $(if $(WITHOUT),chaos-mutant,all)
	@$(PYTHON) -m chaos --seed $(SEED) --seeds $(SEEDS) --faults $(FAULTS) --readers $(READERS) \
	    $(if $(WITHOUT),--mutant $(MUTANT)/build/sanitize/cachetail)

# The objects are copied too, so that only one file is compiled again.
chaos-mutant: all
	@$(RM) -r $(MUTANT) && mkdir -p $(MUTANT)
	@cp -a --parents Makefile systemd/install.mk tests/rules.mk cmd include schemas src $(BUILD) $(MUTANT)
	@tests/sim/mutate $(PATCH) >$(MUTANT)/$(MUTATED)
	@$(SUBMAKE) -C $(MUTANT) all
