# `make` builds build/cachetail. SANITIZE=1 builds under ASan and UBSan, in build/sanitize.
VERSION := 0.2.0

ifdef SANITIZE
BUILD ?= build/sanitize
CFLAGS ?= -O1 -g
SANITIZERS := -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
else
BUILD ?= build
CFLAGS ?= -O2 -g -flto=auto -fstack-protector-strong -D_FORTIFY_SOURCE=2
endif

# Oracle's client library, or MariaDB's, which Debian installs under the same name.
MYSQL_CFLAGS ?= $(shell pkg-config --cflags mysqlclient)
MYSQL_LIBS ?= $(shell pkg-config --libs mysqlclient)
PACKAGES := glib-2.0 hiredis rdkafka libconfig libprotobuf-c sqlite3 jansson openssl libzstd zlib libdeflate \
	libsystemd libevent_core libevent_extra
LIBRARY_CFLAGS = $(patsubst -I%,-isystem %,$(MYSQL_CFLAGS) $(shell pkg-config --cflags $(PACKAGES)))
LIBRARIES = $(MYSQL_LIBS) $(shell pkg-config --libs $(PACKAGES)) -lm -pthread
WARNINGS := -Wall -Wextra -Wshadow -Wformat=2 -Wno-format-nonliteral -Wmissing-prototypes -Wvla
COMPILE = -std=c17 -D_GNU_SOURCE -DCACHETAIL_VERSION='"$(VERSION)"' $(WARNINGS) -Iinclude \
	-isystem $(BUILD)/gen $(LIBRARY_CFLAGS) $(CPPFLAGS)

PROTO_SOURCES := $(patsubst schemas/%.proto,$(BUILD)/gen/%.pb-c.c,$(wildcard schemas/*.proto))
SCRIPT_HEADERS := $(patsubst schemas/redis/%,$(BUILD)/gen/%.h,$(wildcard schemas/redis/*.lua))
PRESETS := $(sort $(wildcard schemas/presets/*.conf))
GENERATED := $(PROTO_SOURCES) $(SCRIPT_HEADERS) $(BUILD)/gen/presets.h
SOURCES := $(wildcard src/*/*.c src/*/*/*.c)
COMMANDS := $(wildcard cmd/*.c)
OBJECTS := $(SOURCES:%.c=$(BUILD)/%.o) $(PROTO_SOURCES:.c=.o)

.DELETE_ON_ERROR:
.SECONDARY:
.PHONY: all clean

all: $(BUILD)/cachetail

$(BUILD)/cachetail: $(COMMANDS:%.c=$(BUILD)/%.o) $(BUILD)/libcachetail.a
	$(CC) $(CFLAGS) $(SANITIZERS) $(LDFLAGS) -o $@ $^ $(LIBRARIES)

$(BUILD)/libcachetail.a: $(OBJECTS)
	@$(RM) $@
	@$(AR) qcs $@ $^

$(BUILD)/%.o: %.c | $(GENERATED)
	@mkdir -p $(@D)
	@echo CC $<
	@$(CC) $(COMPILE) $(CFLAGS) $(SANITIZERS) -MD -MP -c -o $@ $<

# These hold VERSION.
$(patsubst %.c,$(BUILD)/%.o,$(shell grep -l CACHETAIL_VERSION $(SOURCES) $(COMMANDS))): Makefile

$(BUILD)/gen/%.o: $(BUILD)/gen/%.c | $(GENERATED)
	@$(CC) $(COMPILE) $(CFLAGS) $(SANITIZERS) -MD -MP -c -o $@ $<

$(BUILD)/gen/%.pb-c.c $(BUILD)/gen/%.pb-c.h: schemas/%.proto
	@mkdir -p $(@D)
	protoc-c --proto_path=schemas --c_out=$(@D) $<

AS_C_STRING := sed -e 's/[\\"?]/\\&/g' -e 's/.*/"&\\n"/'

# A script as a C string literal: `static const char script[] =` and then #include "NAME.lua.h".
$(BUILD)/gen/%.lua.h: schemas/redis/%.lua
	@mkdir -p $(@D)
	@$(AS_C_STRING) $< >$@

# The items of an array: {"NAME", "TEXT"}, for each preset.
$(BUILD)/gen/presets.h: $(PRESETS) schemas/presets
	@mkdir -p $(@D)
	@for file in $(PRESETS); do \
	    echo "{\"$$(basename $$file .conf)\"," && $(AS_C_STRING) $$file && echo "},"; done >$@

clean:
	$(RM) -r build

include systemd/install.mk tests/rules.mk
-include $(wildcard $(BUILD)/*/*.d $(BUILD)/*/*/*.d $(BUILD)/*/*/*/*.d)
