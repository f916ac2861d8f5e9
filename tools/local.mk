COMMAND_LINE = tools/cli.h tools/options.c tools/output.c
TOOLS_COMMON = $(COMMAND_LINE) tools/mount.c tools/mount.h tools/stores.c

# The commands that only talk to a live sandbox. The front runs them without loading the store's libraries.
FRONT_COMMANDS = tools/sandbox_exec.c tools/sandbox_exec.h
FRONT_COMMANDS += tools/sandbox_cp.c tools/sandbox_logs.c tools/sandbox_ps.c
FRONT_COMMANDS += tools/sandbox_manage.c tools/sandbox_options.c tools/sandbox_options.h

pkglibexec_PROGRAMS += agentfs
agentfs_SOURCES = $(COMMAND_LINE) $(FRONT_COMMANDS) tools/front.c
agentfs_LDADD = $(SANDBOX_LINK)

pkglibexec_PROGRAMS += agentfs-main
agentfs_main_SOURCES = $(TOOLS_COMMON) $(FRONT_COMMANDS) \
	tools/agentfs.c tools/cat.c tools/diff.c tools/diff_output.c tools/diff_output.h tools/doctor.c \
	tools/drain.c tools/export.c tools/fsck.c tools/history.c tools/import.c tools/import_report.h \
	tools/listener.c tools/listener.h tools/locks.c tools/ls.c tools/metrics.c tools/mounted.c \
	tools/pod.c tools/progress.c tools/progress.h tools/protocol.c tools/proxy.c tools/refresh.c \
	tools/retire.c tools/sandbox_create.c tools/serve.c tools/session.c tools/status.c tools/sweep.c
agentfs_main_LDADD = libmetrics.a libprotocol.a libpod.a $(SANDBOX_LINK) $(LIFECYCLE_LINK) \
	$(EVENT_HTTP_LIBS) $(ARCHIVE_LIBS) $(GIT2_LIBS)

pkglibexec_PROGRAMS += agentfs-supervisor
agentfs_supervisor_SOURCES = tools/supervisor.c
agentfs_supervisor_LDADD = $(SANDBOX_LINK)

pkglibexec_PROGRAMS += mount.agentfs
mount_agentfs_SOURCES = $(TOOLS_COMMON) tools/goofys.c tools/goofys.h tools/mount_helper.c
mount_agentfs_LDADD = $(FS_LINK)

# The programs find each other in their own directory, so those that people run are links to it.
install-exec-hook:
	$(MKDIR_P) '$(DESTDIR)$(bindir)' '$(DESTDIR)$(sbindir)'
	ln -sfr '$(DESTDIR)$(pkglibexecdir)/agentfs' '$(DESTDIR)$(bindir)/agentfs'
	ln -sfr '$(DESTDIR)$(pkglibexecdir)/mount.agentfs' '$(DESTDIR)$(sbindir)/mount.agentfs'

uninstall-hook:
	rm -f '$(DESTDIR)$(bindir)/agentfs' '$(DESTDIR)$(sbindir)/mount.agentfs'
