# TPV_PMIX: finds PMIx's headers, and the folder from which its library is loaded at run time.
AC_DEFUN([TPV_PMIX], [
  AC_ARG_WITH([pmix], [AS_HELP_STRING([--without-pmix], [find the other tasks only through srun])],
    [], [with_pmix=check])
  tpv_pmix_summary="no: it was turned off"
  AS_IF([test "$with_pmix" != no],
    [PKG_CHECK_MODULES([PMIX], [pmix >= 3.1], [tpv_pmix_summary=yes],
      [AS_IF([test "$with_pmix" != check],
        [AC_MSG_ERROR([pkg-config knows no PMIx 3.1 or later; set PKG_CONFIG_PATH])])
       tpv_pmix_summary="no: pkg-config knows no PMIx 3.1 or later"])])
  PKG_CHECK_VAR([PMIX_LIBDIR], [pmix], [libdir])
  AM_CONDITIONAL([HAVE_PMIX], [test "$tpv_pmix_summary" = yes])
])
