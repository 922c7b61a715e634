# `make bench` measures the plain binary beside the limits of this machine's servers.
# ARGS="--help" lists the options.
BENCH_PROGRAMS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/bench/*.c))

.PHONY: bench bench-programs bench-chart

bench:
	@$(INSTALL_DEPENDENCIES) build servers kafka python bench
	@$(SUBMAKE) -s -j$(JOBS) SANITIZE= bench-programs
	@$(PYTHON) -m bench $(ARGS)

bench-programs: $(BUILD)/cachetail $(BENCH_PROGRAMS)

$(BENCH_PROGRAMS): %: %.o $(BUILD)/libcachetail.a
	@$(CC) $(CFLAGS) $(SANITIZERS) $(LDFLAGS) -o $@ $^ $(LIBRARIES)

bench-chart:
	@$(INSTALL_DEPENDENCIES) python
	@$(PYTHON) -m bench.chart
