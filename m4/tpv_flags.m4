# TPV_COMPILER_FLAGS: the warnings that the compiler knows, --enable-werror and --enable-sanitizers.
AC_DEFUN([TPV_COMPILER_FLAGS], [
  tpv_saved_cflags=$CFLAGS
  for tpv_flag in -Wall -Wextra -Wshadow -Wformat=2 -Wmissing-prototypes -Wstrict-prototypes \
      -Wvla -Wno-format-truncation -Wno-missing-field-initializers -ffp-contract=off; do
    AC_MSG_CHECKING([whether $CC takes $tpv_flag])
    CFLAGS="-Werror $tpv_flag"
    AC_COMPILE_IFELSE([AC_LANG_SOURCE([extern int declared;])],
      [AC_MSG_RESULT([yes]); WARNING_CFLAGS="$WARNING_CFLAGS $tpv_flag"], [AC_MSG_RESULT([no])])
  done
  CFLAGS=$tpv_saved_cflags

  AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [make warnings errors])])
  AS_IF([test "$enable_werror" = yes],
    [WARNING_CFLAGS="$WARNING_CFLAGS -Werror" NVCC_WARNINGS="-Werror all-warnings"])

  AC_ARG_ENABLE([sanitizers], [AS_HELP_STRING([--enable-sanitizers],
    [build with ASan and UBSan, and without the plugin, which Slurm could not load])])
  AS_IF([test "$enable_sanitizers" = yes],
    [SANITIZER_CFLAGS="-fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer"])

  AC_SUBST([WARNING_CFLAGS])
  AC_SUBST([NVCC_WARNINGS])
  AC_SUBST([SANITIZER_CFLAGS])
])

# TPV_STATIC: whether tpv-enter can be linked so that it runs in any container image.
AC_DEFUN([TPV_STATIC], [
  AC_MSG_CHECKING([for a static C library])
  tpv_saved_ldflags=$LDFLAGS
  LDFLAGS="$LDFLAGS -static"
  AC_LINK_IFELSE([AC_LANG_PROGRAM()], [STATIC_LDFLAGS=-all-static tpv_static_summary=yes],
    [tpv_static_summary="no: without a static C library, only images as new as this system work"])
  LDFLAGS=$tpv_saved_ldflags
  AC_MSG_RESULT([${tpv_static_summary%%:*}])
  AC_SUBST([STATIC_LDFLAGS])
])
