# `make chaos` runs FAULTS faults, shared among SEEDS seeds from SEED on. WITHOUT=settle or
# WITHOUT=watermark runs a copy of the source that lacks that part, and expects stale keys.
SEED ?= 1
SEEDS ?= 5
FAULTS ?= 200
# READERS=unleased stalls as the lease readers do but takes no lease, and expects stale keys too.
READERS ?= plain lease
MUTATED_settle := src/target/passes.c
MUTATED_watermark := src/target/witness.c
MUTATED := $(MUTATED_$(WITHOUT))
MUTANT := build/without-$(WITHOUT)

.PHONY: chaos chaos-mutant

chaos:
	$(if $(WITHOUT),$(if $(MUTATED),,$(error WITHOUT is "$(WITHOUT)": use settle or watermark)))
	@$(INSTALL_DEPENDENCIES) build servers kafka python
	@$(SUBMAKE) -s -j$(JOBS) SANITIZE=1 $(if $(WITHOUT),chaos-mutant,all)
	@$(PYTHON) -m chaos --seed $(SEED) --seeds $(SEEDS) --faults $(FAULTS) --readers $(READERS) \
	    $(if $(WITHOUT),--mutant $(MUTANT)/build/sanitize/cachetail)

# The objects are copied too, so that only one file is compiled again.
chaos-mutant: all
	@$(RM) -r $(MUTANT) && mkdir -p $(MUTANT)
	@cp -a --parents Makefile tests/rules.mk cmd include schemas src $(BUILD) $(MUTANT)
	@sed -f tests/chaos/without-$(WITHOUT).sed $(MUTATED) >$(MUTANT)/$(MUTATED)
	@if cmp -s $(MUTATED) $(MUTANT)/$(MUTATED); then \
	    echo "tests/chaos/without-$(WITHOUT).sed no longer changes $(MUTATED)" >&2; exit 1; fi
	@$(SUBMAKE) -C $(MUTANT) all
