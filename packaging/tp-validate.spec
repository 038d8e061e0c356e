# rpmbuild -tb tp-validate-VERSION.tar.gz
#
# The CUDA toolkit and the headers of NCCL and NVML must be at hand; the libraries are loaded at run
# time. "--without cuda" builds the host back end alone.
%bcond_without cuda

# Slurm refuses a plugin built for another release, and a required plugin then breaks every srun.
%global slurm_release %(rpm -q --qf '%%{VERSION}' slurm-devel | grep -Eo '^[0-9]+\\.[0-9]+' || echo 0.0)

Name:           tp-validate
Version:        1.0.0
Release:        1.slurm%{slurm_release}%{?dist}
Summary:        Prove that a Slurm job's GPUs and collectives work, or name the culprit
License:        Apache-2.0
Source0:        %{name}-%{version}.tar.gz

BuildRequires:  gcc
BuildRequires:  gcc-c++
BuildRequires:  glibc-static
BuildRequires:  make
BuildRequires:  pkgconfig(jansson)
BuildRequires:  pkgconfig(libibverbs)
BuildRequires:  pkgconfig(pmix)
BuildRequires:  slurm-devel
Recommends:     libibverbs
Recommends:     pmix
Requires:       slurm >= %{slurm_release}
Requires:       slurm < %{slurm_release}.999

%description
A command, a library and a SPANK plugin that test GPUs, the links between them
and NCCL before a job starts. Installing changes no job's behaviour: the plugin
runs only once plugstack.conf names it.

%prep
%setup -q

%build
%configure --with-slurm --docdir=%{_docdir}/%{name} \
    %{?with_cuda:--with-cuda --with-nccl --with-nvml} %{!?with_cuda:--without-cuda}
%make_build

%install
%make_install
find %{buildroot} -name '*.la' -delete

%post -p /sbin/ldconfig
%postun -p /sbin/ldconfig

%files
%license LICENSE
%{_bindir}/tp-validate
%{_includedir}/tpvalidate.h
%{_libdir}/libtpvalidate.so*
%{_libdir}/pkgconfig/tpvalidate.pc
%{_libdir}/slurm/spank_tp_validate.so
%{_libdir}/%{name}/
%{_datadir}/%{name}/
%{_datadir}/bash-completion/completions/tp-validate
%{_docdir}/%{name}/
%{_mandir}/man?/*
