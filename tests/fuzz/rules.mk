# `make fuzz` runs each tests/fuzz/NAME_fuzz.c under libFuzzer, ASan and UBSan for FUZZ_SECONDS.
# FUZZ=NAME picks one. NAME.dict and the files in NAME_seeds/, where present, give it a start.
# Corpora, and inputs that fail, stay in build/fuzz.
FUZZ ?= $(patsubst tests/fuzz/%_fuzz.c,%,$(wildcard tests/fuzz/*_fuzz.c))
FUZZ_SECONDS ?= 600

.PHONY: fuzz fuzz-each

fuzz:
	@$(INSTALL_DEPENDENCIES) build fuzz
	@$(MAKE) --no-print-directory SANITIZE=1 BUILD=build/fuzz CC=clang \
		CFLAGS='-O1 -g -fsanitize=fuzzer-no-link' fuzz-each

fuzz-each: $(FUZZ:%=fuzz-run-%)

fuzz-run-%: $(BUILD)/tests/%_fuzz
	@mkdir -p $(BUILD)/corpus/$*
	G_SLICE=always-malloc G_DEBUG=fatal-criticals $< -max_total_time=$(FUZZ_SECONDS) -timeout=10 \
		-artifact_prefix=$(BUILD)/$*- $(addprefix -dict=,$(wildcard tests/fuzz/$*.dict)) \
		$(BUILD)/corpus/$* $(wildcard tests/fuzz/$*_seeds)

$(BUILD)/tests/%_fuzz: $(BUILD)/tests/fuzz/%_fuzz.o $(BUILD)/tests/fuzz/interned.o $(BUILD)/libcachetail.a
	$(CC) $(CFLAGS) $(SANITIZERS) -fsanitize=fuzzer $(LDFLAGS) -o $@ $^ $(LIBRARIES)
