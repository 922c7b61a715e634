# `make test-package` installs cachetail as users do. It needs root, an x86-64 Debian and a network.
.PHONY: test-package

test-package: deb
	@$(INSTALL_DEPENDENCIES) servers python test package
	$(PYTEST) -o timeout=1800 $(ARGS) tests/package
