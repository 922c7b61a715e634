# Targets for developers: tests and linters.
FILES ?= $(SOURCES) $(COMMANDS) $(wildcard tests/*/*.c)

.PHONY: tidy

$(BUILD)/tests/%_test: $(BUILD)/tests/unit/%_test.o $(BUILD)/libcachetail.a
	$(CC) $(CFLAGS) $(SANITIZERS) $(LDFLAGS) -o $@ $^ $(LIBRARIES)

tidy: $(GENERATED)
	@clang-tidy --quiet $(FILES) -- $(COMPILE)
