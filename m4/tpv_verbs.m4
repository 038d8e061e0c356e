# TPV_VERBS: finds the header of libibverbs, which is loaded at run time.
AC_DEFUN([TPV_VERBS], [
  AC_ARG_WITH([verbs], [AS_HELP_STRING([--without-verbs], [leave out the check rdma])],
    [], [with_verbs=check])
  tpv_verbs_summary="no: it was turned off"
  AS_IF([test "$with_verbs" != no],
    [AC_CHECK_HEADER([infiniband/verbs.h], [tpv_verbs_summary=yes],
      [AS_IF([test "$with_verbs" != check],
        [AC_MSG_ERROR([infiniband/verbs.h was not found; install rdma-core's headers])])
       tpv_verbs_summary="no: without infiniband/verbs.h, no data goes through the adapters"])])
  AM_CONDITIONAL([HAVE_VERBS], [test "$tpv_verbs_summary" = yes])
])
