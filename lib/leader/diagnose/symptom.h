/* What went wrong in a trial, and who was seen to be behind it. */
#ifndef TPV_DIAGNOSE_SYMPTOM_H
#define TPV_DIAGNOSE_SYMPTOM_H

#include "common/model/job.h"
#include "common/model/report.h"

enum tpv_symptom_kind {
    TPV_SYMPTOM_NONE, /* or nothing that retests could trace */
    TPV_SYMPTOM_WRONG,
    TPV_SYMPTOM_HUNG,
    TPV_SYMPTOM_LOST, /* a process died or was stopped */
    TPV_SYMPTOM_ERROR,
    TPV_SYMPTOM_SLOW,
};

struct tpv_symptom {
    enum tpv_symptom_kind kind;
    enum tpv_id error; /* of an error */
    int check;         /* into the catalog; -1 outside any check */
    size_t from;       /* wrong data: the smallest failing size, if smaller ones passed */
    bool selective;    /* wrong data: some collectives were right */
    bool starting;     /* a hang: CUDA or NCCL had not started yet, and may only be slow to */
    bool from_outside; /* a signal that is no crash ended or stopped a rank */
    bool over_pcie;    /* slowness: in a node some of whose GPUs have no NVLink to each other */
    char detail[600];  /* the failing case, the error, or where ranks waited */
    struct tpv_figure evidence[2];
};

/* What ended the trial early, and the wrong data in it. */
struct tpv_symptom tpv_symptom_of_ending(const struct tpv_trial *trial);
struct tpv_symptom tpv_symptom_of_data(const struct tpv_trial *trial);

/* Of a finding for a symptom that retests have traced to a cause, and for one that they have not.
 */
enum tpv_id tpv_traced_id(const struct tpv_symptom *symptom);
enum tpv_id tpv_untraced_id(const struct tpv_symptom *symptom);

/* " from 196 KiB up (allreduce sum of f32)" */
struct tpv_symptom_text {
    char text[680];
};
struct tpv_symptom_text tpv_symptom_particulars(const struct tpv_symptom *symptom);

/* Lists the ranks of the job that died, were stopped, raised the error, or never arrived where the
 * rest wait. out has room for the trial. */
int tpv_list_laggards(const struct tpv_trial *trial, int *out);

/* The running rank that got least far. */
const struct tpv_outcome *tpv_least_advanced(const struct tpv_trial *trial);

/* Whether the rank is in a call to the driver or NVML that no other rank can be holding up. */
bool tpv_is_stuck_in_driver(const struct tpv_outcome *outcome);

/* "in collectives (NCCL all-reduce of 4 KiB, ncclGroupEnd)" */
struct tpv_symptom_text tpv_whereabouts(const struct tpv_outcome *outcome);

/* The first trial's symptom in full, with the ranks concerned. */
void tpv_symptom_tell(const struct tpv_symptom *symptom, const struct tpv_trial *trial,
                      const struct tpv_report *report, char *out, size_t size);

#endif
