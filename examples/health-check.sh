#!/bin/sh
# For HealthCheckProgram= at a site that also runs NHC. One follows the other, so that neither
# finds the GPUs busy.
/usr/sbin/nhc
exec /usr/share/tp-validate/slurm/health-check.sh
