# One non-recursive build. This file defines the products; each area adds its sources, tests and
# pages to them in make/.
ACLOCAL_AMFLAGS = -I m4

AM_CPPFLAGS = -D_GNU_SOURCE -I$(srcdir)/lib -I$(srcdir) -DTPV_SYSCONFDIR='"$(sysconfdir)"' \
	-DTPV_BINDIR='"$(bindir)"' -DTPV_LOCALSTATEDIR='"$(localstatedir)"' \
	-DTPV_PMIX_LIBDIR='"$(PMIX_LIBDIR)"' -DTPV_SCRIPT_DIR='"$(sitedir)"' \
	$(JANSSON_CFLAGS) $(PMIX_CFLAGS) $(CHECK_CFLAGS) $(VENDOR_CPPFLAGS) $(SLURM_CPPFLAGS)
AM_CFLAGS = -std=gnu11 -pthread $(WARNING_CFLAGS) $(SANITIZER_CFLAGS)

# libcore needs only libc, and is all that the plugin links. libcommon is what both sides of the
# agent's socket use. libleader becomes libtpvalidate, and librank the program of each rank.
noinst_LTLIBRARIES = libcore.la libcommon.la libleader.la librank.la
libcore_la_SOURCES =
libcommon_la_SOURCES =
libleader_la_SOURCES =
librank_la_SOURCES =
LEADER_LIBS = libleader.la libcommon.la libcore.la $(JANSSON_LIBS) -ldl -lm
RANK_LIBS = librank.la libcommon.la libcore.la $(JANSSON_LIBS) -ldl -lm

lib_LTLIBRARIES = libtpvalidate.la
libtpvalidate_la_SOURCES =
libtpvalidate_la_LIBADD = $(LEADER_LIBS)
libtpvalidate_la_LDFLAGS = -version-info 1:0:0 -Wl,--version-script=$(srcdir)/lib/tpvalidate.map
EXTRA_libtpvalidate_la_DEPENDENCIES = lib/tpvalidate.map
include_HEADERS = lib/tpvalidate.h

# The library finds this program beside itself, so an installed tree can be moved.
rankdir = $(pkglibdir)
rank_PROGRAMS = tpv-rank
tpv_rank_SOURCES = lib/rank/main.c
tpv_rank_LDADD = $(RANK_LIBS)

bin_PROGRAMS =
EXTRA_PROGRAMS =
BENCHMARKS =
check_PROGRAMS =
check_LTLIBRARIES =
UNIT_TESTS =
FATBINS =
man_MANS =
dist_doc_DATA =
CLEANFILES = $(FATBINS) $(FATBINS:=.d) $(EXTRA_PROGRAMS) $(man_MANS)
EXTRA_DIST = lib/tpvalidate.map kernels tests docs man bench slurm

# A unit test is tests/unit/NAME.c, listed in UNIT_TESTS; it links all of the project.
AM_DEFAULT_SOURCE_EXT = .c
LDADD = libunit.la librank.la $(LEADER_LIBS) $(CHECK_LIBS)
if HAVE_CHECK
check_LTLIBRARIES += libunit.la
libunit_la_SOURCES = tests/unit/main.c tests/unit/harness.c
check_PROGRAMS += $(UNIT_TESTS)
TESTS = $(UNIT_TESTS)
endif
AM_TESTS_ENVIRONMENT = TPV_SOURCE=$(abs_srcdir) TPV_BUILD=$(abs_builddir); \
	export TPV_SOURCE TPV_BUILD;

# Fills a template's paths, which only make knows in full.
FILL_TEMPLATE = $(AM_V_GEN)$(MKDIR_P) $(@D) && $(SED) -e 's|@VERSION[@]|$(VERSION)|g' \
	-e 's|@prefix[@]|$(prefix)|g' -e 's|@bindir[@]|$(bindir)|g' -e 's|@libdir[@]|$(libdir)|g' \
	-e 's|@includedir[@]|$(includedir)|g' -e 's|@sysconfdir[@]|$(sysconfdir)|g' \
	-e 's|@localstatedir[@]|$(localstatedir)|g' -e 's|@pkgdatadir[@]|$(pkgdatadir)|g' \
	-e 's|@docdir[@]|$(docdir)|g' $< >$@
man/%: man/%.in Makefile
	$(FILL_TEMPLATE)

include make/spine.am
include make/kernels.am
include make/interface.am
include make/slurm.am
include make/allreduce.am
include make/workloads.am
include make/health.am
include make/device-tests.am
include make/diagnosis.am

.PHONY: bench
bench: all $(BENCHMARKS)
