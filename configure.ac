AC_PREREQ([2.69])
AC_INIT([tp-validate], [1.1.0])
AC_CONFIG_SRCDIR([lib/tpvalidate.h])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([m4])
AM_INIT_AUTOMAKE([1.16 foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
AM_PROG_AS
AM_PROG_AR
LT_INIT([disable-static])

TPV_COMPILER_FLAGS
TPV_STATIC
PKG_CHECK_MODULES([JANSSON], [jansson >= 2.13])
TPV_PMIX
PKG_CHECK_MODULES([CHECK], [check >= 0.13], [tpv_check_summary=yes],
  [tpv_check_summary="no: libcheck was not found"])
AM_CONDITIONAL([HAVE_CHECK], [test "$tpv_check_summary" = yes])
TPV_CUDA
TPV_VERBS
TPV_SLURM

AC_CONFIG_FILES([Makefile])
AC_OUTPUT

AC_MSG_NOTICE([$PACKAGE_STRING will be built with:
  host back end  yes
  CUDA back end  $tpv_cuda_summary
  NCCL           $tpv_nccl_summary
  NVML           $tpv_nvml_summary
  RDMA verbs     $tpv_verbs_summary
  PMIx           $tpv_pmix_summary
  Slurm plugin   $tpv_slurm_summary
  any image      $tpv_static_summary
  unit tests     $tpv_check_summary])
