# Manual pages, completion, systemd units and the Debian packages.
EXTRA_DIST += packaging/build-deb packaging/debian packaging/systemd tests/install

MANUAL_INPUTS = packaging/make-manuals packaging/manual.awk packaging/manual-end.roff
EXTRA_DIST += $(MANUAL_INPUTS) packaging/completion.bash
man: agentfs-main$(EXEEXT) mount.agentfs$(EXEEXT) $(MANUAL_INPUTS)
	$(AM_V_GEN)$(srcdir)/packaging/make-manuals . $@.new && rm -rf $@ && mv $@.new $@

SERVICES = $(patsubst %,packaging/systemd/agentfs-%.service,drain metrics sweep)
packaging/systemd/%.service: packaging/systemd/%.service.in Makefile
	$(AM_V_GEN)$(MKDIR_P) $(@D) && sed 's|@bindir[@]|$(bindir)|' $< >$@

systemunitdir = $(prefix)/lib/systemd/system
userunitdir = $(prefix)/lib/systemd/user
systemunit_DATA = $(SERVICES) $(SERVICES:.service=.timer)
userunit_DATA = packaging/systemd/agentfs-drain.service packaging/systemd/agentfs-drain.timer

examplesdir = $(pkgdatadir)/examples
dist_examples_DATA = packaging/examples/agentfs.cron packaging/examples/agentfs.logrotate \
	packaging/examples/workspace-demo.mount

completiondir = $(datadir)/bash-completion/completions

all-local: man

install-data-local: man
	$(INSTALL_DATA) -D -t '$(DESTDIR)$(mandir)/man1' man/*.1
	$(INSTALL_DATA) -D -t '$(DESTDIR)$(mandir)/man8' man/*.8
	$(INSTALL_DATA) -D -t '$(DESTDIR)$(docdir)' $(srcdir)/README.md
	$(INSTALL_DATA) -D -t '$(DESTDIR)$(docdir)/docs' $(srcdir)/docs/*.md
	$(INSTALL_DATA) -D $(srcdir)/packaging/completion.bash '$(DESTDIR)$(completiondir)/agentfs'
	ln -sf agentfs '$(DESTDIR)$(completiondir)/mount.agentfs'

uninstall-local:
	rm -f '$(DESTDIR)$(mandir)'/man1/agentfs.1 '$(DESTDIR)$(mandir)'/man1/agentfs-*.1 \
		'$(DESTDIR)$(mandir)/man8/mount.agentfs.8' '$(DESTDIR)$(docdir)/README.md' \
		$(patsubst $(srcdir)/%,'$(DESTDIR)$(docdir)/%',$(wildcard $(srcdir)/docs/*.md)) \
		'$(DESTDIR)$(completiondir)/agentfs' '$(DESTDIR)$(completiondir)/mount.agentfs'

clean-local:
	rm -rf man man.new deb $(SERVICES)

# Whole directories are distributed, and Python leaves its caches in them.
dist-hook:
	find '$(distdir)' -name __pycache__ -prune -exec rm -rf {} +

.PHONY: deb check-install
deb: dist
	$(srcdir)/packaging/build-deb $(distdir).tar.xz deb

# Installs from the packages, the tarball and a clone, each in a fresh Debian. WAYS chooses among them.
check-install: deb
	lintian --fail-on error,warning deb/*.changes
	$(srcdir)/tests/install/check $(distdir).tar.xz deb $(WAYS)
