# What scripts/lint gives clang-tidy. Installed libraries' headers count as the system's, so that
# the insides of their macros are not reported.
.PHONY: tidy-flags
tidy-flags: config.h
	@echo -std=gnu11 $(DEFS) $(DEFAULT_INCLUDES) $(patsubst -I/usr/%,-isystem/usr/%,$(AM_CPPFLAGS))

# The end-to-end tests that take minutes, on this build: 1,000 kills, a five-minute outage, a lease's life.
.PHONY: soak
soak:
	AGENTFS_BUILD=$(abs_top_builddir) $(abs_top_srcdir)/scripts/test -m soak

EXTRA_DIST += .clang-format .clang-tidy CHANGELOG.md README.md docs pyproject.toml scripts tests/e2e

# A sandbox's limits on cgroup v2, in qemu. GUEST_TESTS chooses other tests.
.PHONY: check-cgroup2
check-cgroup2: all
	$(abs_top_srcdir)/tests/vm/check-cgroup2 $(abs_top_builddir) $(GUEST_TESTS)

# The chart's pods under a real kubelet, in qemu.
.PHONY: check-kubelet
check-kubelet: all
	$(abs_top_srcdir)/tests/vm/check-kubelet $(abs_top_builddir)

EXTRA_DIST += tests/vm

# Every test again, on a build by clang against libfuse 3.18.
.PHONY: check-libfuse
check-libfuse:
	$(abs_top_srcdir)/scripts/check-libfuse
