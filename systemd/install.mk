# `make install` writes only under $(DESTDIR)$(PREFIX). `make deb` packages the same files.
PREFIX ?= /usr/local

UNITS := $(addprefix $(BUILD)/systemd/,cachetail.service cachetail@.service \
	cachetail-serve.service cachetail-serve@.service)
MAN_PAGES := $(BUILD)/man/cachetail.1 $(BUILD)/man/cachetail.conf.5

.PHONY: dependencies install uninstall deb

dependencies:
	@$(INSTALL_DEPENDENCIES) build

# The other units come from the main one, so that there is one sandbox.
$(BUILD)/systemd/cachetail.service: systemd/cachetail.service
	@install -D -m 644 $< $@

$(BUILD)/systemd/cachetail-serve.service: $(BUILD)/systemd/cachetail.service systemd/serve.sed
	@sed -f systemd/serve.sed $< >$@

$(BUILD)/systemd/%@.service: $(BUILD)/systemd/%.service
	@sed -e '/^Description=/s/$$/ (%i)/' -e 's|/cachetail\.conf$$|/%i.conf|' $< >$@

$(BUILD)/man/cachetail.1.scd: docs/man/commands.sh docs/man/cachetail.1.scd $(BUILD)/cachetail
	@mkdir -p $(@D)
	@$^ >$@

$(BUILD)/man/cachetail.conf.5.scd: docs/man/settings.awk docs/configuration.md
	@mkdir -p $(@D)
	@awk -f $^ >$@

$(MAN_PAGES): %: %.scd Makefile
	@sed '1s/$$/ "cachetail $(VERSION)"/' $< | scdoc >$@

ROOT = "$(DESTDIR)$(PREFIX)"
relocate = sed 's|/usr/local/|$(PREFIX)/|' $(1) | install -D -m 644 /dev/stdin $(ROOT)/$(2)

install: $(BUILD)/cachetail $(UNITS) $(MAN_PAGES)
	install -D -m 755 -t $(ROOT)/bin $<
	@for unit in $(UNITS); do $(call relocate,$$unit,lib/systemd/system/$${unit##*/}) || exit; done
	@$(call relocate,systemd/cachetail.tmpfiles,lib/tmpfiles.d/cachetail.conf)
	@install -D -m 644 systemd/cachetail.sysusers $(ROOT)/lib/sysusers.d/cachetail.conf
	@install -D -m 644 -t $(ROOT)/share/cachetail systemd/cachetail.conf \
	    schemas/redis/lease.lua schemas/redis/fill.lua
	@install -D -m 644 -t $(ROOT)/share/cachetail/presets $(PRESETS)
	@install -D -m 644 -t $(ROOT)/share/man/man1 $(filter %.1,$(MAN_PAGES))
	@install -D -m 644 -t $(ROOT)/share/man/man5 $(filter %.5,$(MAN_PAGES))
	@install -D -m 644 cmd/completion/bash $(ROOT)/share/bash-completion/completions/cachetail
	@install -D -m 644 cmd/completion/zsh $(ROOT)/share/zsh/site-functions/_cachetail
	@install -D -m 644 -t $(ROOT)/share/doc/cachetail LICENSE docs/*.md docs/*.svg
	@install -D -m 644 -t $(ROOT)/share/doc/cachetail/monitoring docs/monitoring/*.*
	@install -D -m 644 -t $(ROOT)/share/doc/cachetail/internals docs/internals/*.md
	@echo "To run it under systemd, as root:"
	@echo "  systemd-sysusers && systemd-tmpfiles --create cachetail.conf && systemctl daemon-reload"
	@echo "  edit /etc/cachetail/cachetail.conf; cachetail check; systemctl enable --now cachetail"

# The configuration, the state and the user stay.
uninstall:
	$(RM) -r $(addprefix $(ROOT)/,bin/cachetail share/cachetail share/doc/cachetail \
	    $(UNITS:$(BUILD)/systemd/%=lib/systemd/system/%) \
	    lib/tmpfiles.d/cachetail.conf lib/sysusers.d/cachetail.conf \
	    share/man/man1/cachetail.1 share/man/man5/cachetail.conf.5 \
	    share/bash-completion/completions/cachetail share/zsh/site-functions/_cachetail)

# dpkg-buildpackage writes in its tree and beside it, so it gets a copy.
deb:
	@$(INSTALL_DEPENDENCIES) build deb
	$(RM) -r build/deb
	@mkdir -p build/deb/source
	@cp -R $(filter-out build,$(wildcard *)) build/deb/source
	cd build/deb/source && env -u MAKEFLAGS -u MAKELEVEL -u BUILD -u SANITIZE \
	    dpkg-buildpackage --build=binary --no-sign --no-pre-clean
	lintian --fail-on error,warning build/deb/*.changes
	@echo "Install it with: sudo apt install ./$$(echo build/deb/cachetail_*.deb)"
