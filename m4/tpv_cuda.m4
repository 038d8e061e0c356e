# TPV_HEADER_DIR(VARIABLE, HEADER, FOLDERS): the first folder that holds the header, or nothing.
AC_DEFUN([TPV_HEADER_DIR], [
  AC_MSG_CHECKING([for $2])
  $1=
  for tpv_dir in $3; do
    AS_IF([test -f "$tpv_dir/$2"], [$1=$tpv_dir; break])
  done
  AC_MSG_RESULT([${$1:-no}])
])

# TPV_VENDOR_HEADER(NAME, name, WHAT IS LOST): finds name.h, honouring --with-name[=DIR].
# Only headers are needed to build: the libraries are loaded at run time.
AC_DEFUN([TPV_VENDOR_HEADER], [
  AC_ARG_WITH([$2], [AS_HELP_STRING([--with-$2=DIR], [where $2.h is])], [], [with_$2=check])
  AS_CASE([$with_$2],
    [no], [tpv_places=],
    [yes|check], [tpv_places="$tpv_cuda_include /usr/local/include /usr/include
                              /usr/local/include/tp-validate-build"],
    [tpv_places="$with_$2 $with_$2/include"])
  TPV_HEADER_DIR([tpv_$2_include], [$2.h], [$tpv_places])
  AS_IF([test -n "$tpv_$2_include"],
    [tpv_$2_summary="yes ($tpv_$2_include)"
     VENDOR_CPPFLAGS="$VENDOR_CPPFLAGS -idirafter $tpv_$2_include"],
    [test "$with_$2" = check || test "$with_$2" = no],
    [tpv_$2_summary="no: without $2.h, $3"],
    [AC_MSG_ERROR([$2.h was not found; name its folder with --with-$2=DIR])])
])

# TPV_CUDA: finds the toolkit, the architectures to build for, NCCL and NVML.
AC_DEFUN([TPV_CUDA], [
  AC_ARG_WITH([cuda], [AS_HELP_STRING([--with-cuda=DIR], [the CUDA toolkit, 12.0 or later])],
    [], [with_cuda=check])
  AC_ARG_WITH([cuda-arch], [AS_HELP_STRING([--with-cuda-arch='80 90'],
    [architectures to build kernels for (default: all major ones that nvcc knows)])])
  AC_ARG_VAR([NVCC], [the CUDA compiler])
  AC_ARG_VAR([NVCCFLAGS], [its flags])
  AS_CASE([$with_cuda],
    [no], [NVCC=],
    [yes|check], [AC_PATH_PROG([NVCC], [nvcc], [], [$PATH:${CUDA_HOME:-/usr/local/cuda}/bin])],
    [AC_PATH_PROG([NVCC], [nvcc], [], [$with_cuda/bin])])

  tpv_cuda_include=
  tpv_cuda_summary="no: without a CUDA toolkit only --backend=host works"
  AS_IF([test -n "$NVCC"], [
    tpv_cuda_root=`AS_DIRNAME(["$NVCC"])`/..
    tpv_cuda_root=`cd "$tpv_cuda_root" && pwd`
    TPV_HEADER_DIR([tpv_cuda_include], [cudaTypedefs.h],
      [$tpv_cuda_root/include $tpv_cuda_root/targets/*/include /usr/local/cuda/include])
  ])
  AS_IF([test -n "$tpv_cuda_include" &&
         ! grep PFN_cuGetProcAddress_v12000 "$tpv_cuda_include/cudaTypedefs.h" >/dev/null],
    [tpv_cuda_include=
     tpv_cuda_summary="no: the CUDA toolkit is older than 12.0, so only --backend=host works"])
  AS_IF([test -n "$tpv_cuda_include"], [
    tpv_known=`"$NVCC" --list-gpu-arch | sed 's/compute_//' | tr '\n' ' '`
    tpv_arches=
    for tpv_arch in ${with_cuda_arch:-70 75 80 90 100 120}; do
      AS_CASE([" $tpv_known"], [*" $tpv_arch "*], [
        tpv_arches="$tpv_arches sm_$tpv_arch"
        tpv_newest=$tpv_arch
        CUDA_GENCODE="$CUDA_GENCODE -gencode=arch=compute_$tpv_arch,code=sm_$tpv_arch"
      ], [AS_IF([test -n "$with_cuda_arch"], [AC_MSG_ERROR([$NVCC cannot build sm_$tpv_arch])])])
    done
    CUDA_GENCODE="$CUDA_GENCODE -gencode=arch=compute_$tpv_newest,code=compute_$tpv_newest"
    # The arithmetic test also needs Hopper's warp-group products, and Ada's FP8.
    STRESS_GENCODE=`echo "$CUDA_GENCODE" | sed -e 's/compute_90,code=sm_90/compute_90a,code=sm_90a/' \
      -e '/sm_89/!s/code=sm_80/& -gencode=arch=compute_89,code=sm_89/'`
    AS_IF([test "$tpv_cuda_include" != /usr/include], [VENDOR_CPPFLAGS="-isystem $tpv_cuda_include"])
    tpv_cuda_summary="yes ($NVCC;$tpv_arches, and PTX for newer cards)"
  ], [test "$with_cuda" != check && test "$with_cuda" != no],
    [AC_MSG_ERROR([no CUDA toolkit 12.0 or later was found; name it with --with-cuda=DIR])])

  TPV_VENDOR_HEADER([NCCL], [nccl], [collectives on GPUs end as untested])
  AS_IF([test -n "$tpv_nccl_include" && ! grep ncclCommSplit "$tpv_nccl_include/nccl.h" >/dev/null], [
    tpv_nccl_summary="no: $tpv_nccl_include/nccl.h is older than 2.18"
    AS_IF([test "$with_nccl" != check],
      [AC_MSG_ERROR([$tpv_nccl_include/nccl.h is older than 2.18; name a newer one with --with-nccl=DIR])])
    tpv_nccl_include=
  ])
  TPV_VENDOR_HEADER([NVML], [nvml], [gpu-state ends as untested])
  AS_IF([test -z "$tpv_cuda_include"], [tpv_nccl_include= tpv_nccl_summary="no: it needs CUDA"])

  AC_SUBST([CUDA_GENCODE])
  AC_SUBST([STRESS_GENCODE])
  AC_SUBST([VENDOR_CPPFLAGS])
  AM_CONDITIONAL([HAVE_CUDA], [test -n "$tpv_cuda_include"])
  AM_CONDITIONAL([HAVE_CUBLAS], [test -f "$tpv_cuda_include/cublasLt.h"])
  AM_CONDITIONAL([HAVE_NCCL], [test -n "$tpv_nccl_include"])
  AM_CONDITIONAL([HAVE_NVML], [test -n "$tpv_nvml_include"])
])
