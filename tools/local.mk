COMMAND_LINE = tools/cli.h tools/options.c tools/output.c
TOOLS_COMMON = $(COMMAND_LINE) tools/mount.c tools/mount.h tools/stores.c

# The commands that only talk to a live sandbox. The front runs them without loading the store's libraries.
FRONT_COMMANDS = tools/sandbox_exec.c tools/sandbox_exec.h
FRONT_COMMANDS += tools/sandbox_cp.c tools/sandbox_logs.c tools/sandbox_ps.c
FRONT_COMMANDS += tools/sandbox_manage.c tools/sandbox_options.c tools/sandbox_options.h

pkglibexec_PROGRAMS += agentfs
agentfs_SOURCES = $(COMMAND_LINE) $(FRONT_COMMANDS) tools/front.c
agentfs_LDADD = libsandbox.a libworkspace.a $(EXEC_LINK)

pkglibexec_PROGRAMS += agentfs-main
agentfs_main_SOURCES = $(TOOLS_COMMON) $(FRONT_COMMANDS) tools/agentfs.c tools/ls.c tools/mounted.c
agentfs_main_SOURCES += tools/drain.c tools/fsck.c tools/status.c
agentfs_main_SOURCES += tools/cat.c tools/export.c
agentfs_main_SOURCES += tools/diff.c tools/diff_output.c tools/diff_output.h
agentfs_main_SOURCES += tools/retire.c
agentfs_main_SOURCES += tools/doctor.c
agentfs_main_SOURCES += tools/sweep.c
agentfs_main_SOURCES += tools/import.c tools/import_report.h tools/sandbox_create.c
agentfs_main_SOURCES += tools/history.c tools/progress.c tools/progress.h tools/session.c
agentfs_main_SOURCES += tools/refresh.c
agentfs_main_SOURCES += tools/proxy.c
agentfs_main_SOURCES += tools/pod.c
agentfs_main_SOURCES += tools/listener.c tools/listener.h tools/metrics.c
agentfs_main_SOURCES += tools/locks.c
agentfs_main_SOURCES += tools/protocol.c tools/serve.c
agentfs_main_LDADD = libmetrics.a $(EVENT_HTTP_LIBS) libprotocol.a libsandbox.a libexec.a libinside.a $(EGRESS_LINK) $(LIFECYCLE_LINK) $(ARCHIVE_LIBS) $(GIT2_LIBS)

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
