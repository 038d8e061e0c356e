# One non-recursive build. Each top folder, and each part of lib, has its fragment in make/.
ACLOCAL_AMFLAGS = -I m4

AM_CPPFLAGS = -D_GNU_SOURCE -I$(srcdir)/lib -I$(srcdir) -DTPV_SYSCONFDIR='"$(sysconfdir)"' \
	-DTPV_BINDIR='"$(bindir)"' -DTPV_LOCALSTATEDIR='"$(localstatedir)"' \
	-DTPV_PMIX_LIBDIR='"$(PMIX_LIBDIR)"' -DTPV_SCRIPT_DIR='"$(sitedir)"' \
	-DTPV_PKGLIBDIR='"$(pkglibdir)"' \
	$(JANSSON_CFLAGS) $(PMIX_CFLAGS) $(CHECK_CFLAGS) $(VENDOR_CPPFLAGS) $(SLURM_CPPFLAGS)
AM_CFLAGS = -std=gnu11 -pthread $(WARNING_CFLAGS) $(SANITIZER_CFLAGS)

LEADER_LIBS = libleader.la libcommon.la libbase.la $(JANSSON_LIBS) -ldl -lm
RANK_LIBS = librank.la libcommon.la libbase.la $(JANSSON_LIBS) -ldl -lm

noinst_LTLIBRARIES =
CLEANFILES =
EXTRA_DIST = LICENSE kernels tests docs man bench slurm

# Fills a template's paths, which only make knows in full.
FILL_TEMPLATE = $(AM_V_GEN)$(MKDIR_P) $(@D) && $(SED) -e 's|@VERSION[@]|$(VERSION)|g' \
	-e 's|@prefix[@]|$(prefix)|g' -e 's|@bindir[@]|$(bindir)|g' -e 's|@libdir[@]|$(libdir)|g' \
	-e 's|@includedir[@]|$(includedir)|g' -e 's|@sysconfdir[@]|$(sysconfdir)|g' \
	-e 's|@localstatedir[@]|$(localstatedir)|g' -e 's|@pkgdatadir[@]|$(pkgdatadir)|g' \
	-e 's|@docdir[@]|$(docdir)|g' $< >$@

include make/common.am
include make/leader.am
include make/rank.am
include make/enter.am
include make/kernels.am
include make/cmd.am
include make/plugin.am
include make/slurm.am
include make/man.am
include make/docs.am
include make/packaging.am
include make/tests.am
include make/bench.am

# The version reaches these through the compiler's command line.
VERSIONED = lib/leader/report/build.lo lib/leader/run/version.lo lib/rank/startup.lo
$(VERSIONED): $(srcdir)/configure.ac
