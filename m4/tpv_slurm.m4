# TPV_SLURM: finds Slurm's headers for the plugin, honouring --with-slurm[=DIR].
AC_DEFUN([TPV_SLURM], [
  AC_ARG_WITH([slurm], [AS_HELP_STRING([--with-slurm=DIR], [the prefix that Slurm is installed in])],
    [], [with_slurm=check])
  AS_IF([test "$enable_sanitizers" = yes && test "$with_slurm" = check], [with_slurm=no])
  AS_CASE([$with_slurm],
    [no], [tpv_places=],
    [yes|check], [tpv_places="/usr/local/include /usr/include"],
    [tpv_places=$with_slurm/include])
  TPV_HEADER_DIR([tpv_slurm_include], [slurm/spank.h], [$tpv_places])
  AS_IF([test -n "$tpv_slurm_include"],
    [tpv_slurm_summary="yes ($tpv_slurm_include)"
     AS_IF([test "$tpv_slurm_include" != /usr/include], [SLURM_CPPFLAGS="-isystem $tpv_slurm_include"])],
    [test "$with_slurm" = no], [tpv_slurm_summary="no: it was turned off"],
    [test "$with_slurm" = check], [tpv_slurm_summary="no: slurm/spank.h was not found"],
    [AC_MSG_ERROR([slurm/spank.h was not found; name Slurm's prefix with --with-slurm=DIR])])
  AC_SUBST([SLURM_CPPFLAGS])
  AM_CONDITIONAL([HAVE_SLURM], [test -n "$tpv_slurm_include"])
])
