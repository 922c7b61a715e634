# `make` builds build/cachetail. SANITIZE=1 builds under ASan and UBSan, in build/sanitize.
VERSION := 0.1.0

PREFIX ?= /usr/local
SYSCONFDIR ?= /etc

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
PACKAGES := glib-2.0 hiredis rdkafka libconfig libprotobuf-c sqlite3 jansson openssl libzstd zlib \
	libsystemd libevent_core libevent_extra
LIBRARY_CFLAGS = $(patsubst -I%,-isystem %,$(MYSQL_CFLAGS) $(shell pkg-config --cflags $(PACKAGES)))
LIBRARIES = $(MYSQL_LIBS) $(shell pkg-config --libs $(PACKAGES)) -lm -pthread
WARNINGS := -Wall -Wextra -Wshadow -Wformat=2 -Wno-format-nonliteral -Wmissing-prototypes -Wvla
COMPILE = -std=c17 -D_GNU_SOURCE -DCACHETAIL_VERSION='"$(VERSION)"' $(WARNINGS) -Iinclude \
	-isystem $(BUILD)/gen $(LIBRARY_CFLAGS) $(CPPFLAGS)

PROTO_SOURCES := $(patsubst schemas/%.proto,$(BUILD)/gen/%.pb-c.c,$(wildcard schemas/*.proto))
SCRIPT_HEADERS := $(patsubst schemas/redis/%,$(BUILD)/gen/%.h,$(wildcard schemas/redis/*.lua))
GENERATED := $(PROTO_SOURCES) $(SCRIPT_HEADERS)
SOURCES := $(wildcard src/*/*.c)
COMMANDS := $(wildcard cmd/*.c)
OBJECTS := $(SOURCES:%.c=$(BUILD)/%.o) $(PROTO_SOURCES:.c=.o)

.DELETE_ON_ERROR:
.SECONDARY:
.PHONY: all install uninstall clean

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

$(BUILD)/gen/%.o: $(BUILD)/gen/%.c | $(GENERATED)
	@$(CC) $(COMPILE) $(CFLAGS) $(SANITIZERS) -MD -MP -c -o $@ $<

$(BUILD)/gen/%.pb-c.c $(BUILD)/gen/%.pb-c.h: schemas/%.proto
	@mkdir -p $(@D)
	protoc-c --proto_path=schemas --c_out=$(@D) $<

# A script as a C string literal: `static const char script[] =` and then #include "NAME.lua.h".
$(BUILD)/gen/%.lua.h: schemas/redis/%.lua
	@mkdir -p $(@D)
	@sed -e 's/[\\"]/\\&/g' -e 's/.*/"&\\n"/' $< >$@

INSTALLED_BINARY = $(DESTDIR)$(PREFIX)/bin/cachetail
INSTALLED_UNIT = $(DESTDIR)$(PREFIX)/lib/systemd/system/cachetail.service
INSTALLED_USER = $(DESTDIR)$(PREFIX)/lib/sysusers.d/cachetail.conf
INSTALLED_DOCS = $(DESTDIR)$(PREFIX)/share/doc/cachetail
INSTALLED_CONFIG = $(DESTDIR)$(SYSCONFDIR)/cachetail/cachetail.conf

install: $(BUILD)/cachetail
	install -D -m 755 $< "$(INSTALLED_BINARY)"
	sed -e 's|/usr/local/|$(PREFIX)/|' -e 's| /etc/| $(SYSCONFDIR)/|' systemd/cachetail.service \
	    | install -D -m 644 /dev/stdin "$(INSTALLED_UNIT)"
	install -D -m 644 systemd/cachetail.sysusers "$(INSTALLED_USER)"
	install -D -m 644 -t "$(INSTALLED_DOCS)" LICENSE docs/*.md systemd/cachetail.conf
	[ -e "$(INSTALLED_CONFIG)" ] || [ -L "$(INSTALLED_CONFIG)" ] \
	    || install -D -m 644 systemd/cachetail.conf "$(INSTALLED_CONFIG)"
	@echo "Next: edit $(SYSCONFDIR)/cachetail/cachetail.conf, then run"
	@echo "  systemd-sysusers && systemctl daemon-reload && systemctl enable --now cachetail"

# The state folder, the user and an edited configuration stay.
uninstall:
	$(RM) "$(INSTALLED_BINARY)" "$(INSTALLED_UNIT)" "$(INSTALLED_USER)"
	$(RM) -r "$(INSTALLED_DOCS)"
	! cmp -s systemd/cachetail.conf "$(INSTALLED_CONFIG)" || $(RM) "$(INSTALLED_CONFIG)"

clean:
	$(RM) -r build

include tests/rules.mk
-include $(wildcard $(BUILD)/*/*.d $(BUILD)/*/*/*.d)
