TOOLS_COMMON = tools/cli.h tools/mount.c tools/mount.h tools/options.c tools/output.c

bin_PROGRAMS += agentfs
agentfs_SOURCES = $(TOOLS_COMMON) tools/agentfs.c tools/ls.c tools/mounted.c
agentfs_SOURCES += tools/drain.c tools/fsck.c tools/status.c
agentfs_SOURCES += tools/cat.c tools/export.c
agentfs_SOURCES += tools/diff.c tools/diff_output.c tools/diff_output.h
agentfs_SOURCES += tools/retire.c
agentfs_SOURCES += tools/doctor.c
agentfs_SOURCES += tools/sweep.c
agentfs_SOURCES += tools/import.c
agentfs_SOURCES += tools/history.c tools/progress.c tools/progress.h tools/session.c
agentfs_SOURCES += tools/refresh.c
agentfs_LDADD = $(LIFECYCLE_LINK) $(ARCHIVE_LIBS) $(GIT2_LIBS)

sbin_PROGRAMS += mount.agentfs
mount_agentfs_SOURCES = $(TOOLS_COMMON) tools/mount_helper.c
mount_agentfs_LDADD = $(FS_LINK)
