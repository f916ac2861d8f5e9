check_PROGRAMS += tests/sim/simulate
TESTS += tests/sim/simulate
EXTRA_DIST += tests/sim/breaks tests/sim/try-breaks

tests_sim_simulate_SOURCES = \
	tests/sim/actors.c tests/sim/actors.h \
	tests/sim/commands.c tests/sim/commands.h \
	tests/sim/edits.c tests/sim/edits.h \
	tests/sim/host.c tests/sim/host.h \
	tests/sim/ledger.c tests/sim/ledger.h \
	tests/sim/losses.c tests/sim/losses.h \
	tests/sim/model.c tests/sim/model.h \
	tests/sim/run.c tests/sim/run.h \
	tests/sim/scheduler.c tests/sim/scheduler.h \
	tests/sim/simulate.c \
	tests/sim/store.c tests/sim/store.h \
	tests/sim/sweeps.c tests/sim/sweeps.h
tests_sim_simulate_LDFLAGS = $(AM_LDFLAGS) -Wl,--wrap=afs_log
tests_sim_simulate_LDADD = $(LIFECYCLE_LINK)

SEEDS = 100000

.PHONY: simulate simulate-broken
simulate: tests/sim/simulate
	tests/sim/simulate --count $(SEEDS)

simulate-broken: tests/sim/simulate
	@$(srcdir)/tests/sim/try-breaks $(srcdir) $(COMPILE) -- $(tests_sim_simulate_OBJECTS) \
		$(tests_sim_simulate_LDFLAGS) $(LDFLAGS) $(tests_sim_simulate_LDADD) $(LIBS)
