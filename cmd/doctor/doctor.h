/* tp-validate doctor: whether the installation on this host will do what the site has asked. */
#ifndef TPV_CMD_DOCTOR_DOCTOR_H
#define TPV_CMD_DOCTOR_DOCTOR_H

#include "cmd/subcommand.h"
#include "common/handoff/site.h"

enum tpv_health { TPV_WELL, TPV_NOTABLE, TPV_ILL };

struct tpv_doctor {
    json_t *notes;
    bool ill;
    bool has_plugin;
    struct tpv_site site; /* the plugin's arguments */
    double prolog_limit;
};

/* topic is one word, and the text whole sentences. */
void tpv_doctor_note(struct tpv_doctor *doctor, enum tpv_health health, const char *topic,
                     const char *format, ...) TPV_PRINTF(4);

/* Root runs or obeys the file, and all users need it. Returns whether it is there. */
bool tpv_doctor_file(struct tpv_doctor *doctor, const char *topic, const char *path);

/* Slurm, and the plugin in it. */
void tpv_doctor_slurm(struct tpv_doctor *doctor);

/* Libraries, the ranks' program, the history and the metrics. */
void tpv_doctor_host(struct tpv_doctor *doctor, tpv_config *config);

#endif
