include tests/harness/local.mk

noinst_PROGRAMS += bench/floor
bench_floor_SOURCES = bench/floor.c
bench_floor_LDADD = $(FUSE_LIBS) $(GLIB_LIBS)

EXTRA_DIST += \
	bench/__init__.py \
	bench/__main__.py \
	bench/agent.py \
	bench/agent_suite.py \
	bench/chart.py \
	bench/client.py \
	bench/command_suite.py \
	bench/commands.py \
	bench/files.py \
	bench/fixtures.py \
	bench/jobs.py \
	bench/judging.py \
	bench/million.py \
	bench/mount_rows.py \
	bench/mount_suite.py \
	bench/peers.py \
	bench/project/package-lock.json \
	bench/project/package.json \
	bench/report.py \
	bench/results.py \
	bench/rows.py \
	bench/runner.py \
	bench/sandbox_host.py \
	bench/sandbox_suite.py \
	bench/server_rate.py \
	bench/shape_jobs.py \
	bench/shape_rows.py \
	bench/shape_scenarios.py \
	bench/shape_suite.py \
	bench/shared_suite.py \
	bench/subjects.py \
	bench/suite.py \
	bench/sweep_suite.py \
	bench/system.py \
	bench/targets.py \
	bench/tool_caller.py \
	bench/tool_suite.py \
	bench/work_inputs.py \
	bench/work_rows.py \
	bench/work_suite.py \
	docs/performance.md

.PHONY: bench
bench: all
	PYTHONPATH=$(abs_top_srcdir) python3 -B -m bench --build $(abs_top_builddir) $(BENCH_FLAGS)

noinst_PROGRAMS += bench/exec_latency
bench_exec_latency_LDADD = $(EXEC_LINK)
