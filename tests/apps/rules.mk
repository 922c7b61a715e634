# `make test-apps` runs every application of docs/recipes.md. `make test` runs the quick ones.
.PHONY: test-apps

test-apps:
	@$(INSTALL_DEPENDENCIES) build servers python test apps
	@$(SUBMAKE) -s -j$(JOBS) SANITIZE=1 all
	$(PYTEST_PARALLEL) -o timeout=1800 tests/apps
