# What scripts/lint gives clang-tidy. Installed libraries' headers count as the system's, so that
# the insides of their macros are not reported.
.PHONY: tidy-flags
tidy-flags: config.h
	@echo -std=gnu11 $(DEFS) $(DEFAULT_INCLUDES) $(patsubst -I/usr/%,-isystem/usr/%,$(AM_CPPFLAGS))

EXTRA_DIST += .clang-format .clang-tidy CHANGELOG.md README.md docs pyproject.toml scripts tests/e2e
