#include "leader/run/session.h"

#include "common/base/clock.h"
#include "common/base/whole_file.h"
#include "leader/report/files.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

int tpv_session_suits(const struct tpv_settings *settings, int size, struct tpv_error *err)
{
    const int tp = TPV_MAX(settings->tp, 1), pp = TPV_MAX(settings->pp, 1);

    if (size > TPV_MAX_RANKS)
        return tpv_fail_with(err, TPV_ID_BAD_OPTION, "Validate a part of the nodes at a time.",
                             "%d ranks are more than the limit of %d", size, TPV_MAX_RANKS);

    /* A site's file describes no one job, and its drill is for whichever has that rank. */
    if (settings->prolog)
        return 0;
    if (size % ((int64_t)tp * pp) != 0)
        return tpv_fail_with(err, TPV_ID_BAD_OPTION,
                             "Choose sizes whose product divides the ranks.",
                             "--tp=%d times --pp=%d is %lld, which does not divide the %d ranks",
                             tp, pp, (long long)tp * pp, size);
    for (int i = 0; i < settings->ndrills; i++) {
        const int last = TPV_MAX(settings->drills[i].rank, settings->drills[i].peer);

        if (last >= size)
            return tpv_fail_with(err, TPV_ID_BAD_OPTION, "Name one of those.",
                                 "--inject names rank %d, but the ranks are 0 to %d", last,
                                 size - 1);
    }
    return 0;
}

void tpv_session_blame(struct tpv_session *session, const struct tpv_error *err)
{
    struct tpv_finding *finding = TPV_ERROR_FINDING(err);

    if (err->verdict == TPV_FAIL) {
        finding->id = TPV_ID_BOOTSTRAP;
        finding->check = "bootstrap";
    }
    tpv_report_add(session->report, finding, "%s", err->message);
}

/* Not SIGABRT or SIGBUS: NCCL's watchdog raises the one, and bad memory the other. */
static void note_crash(struct tpv_report *report, int status)
{
    const int signal = status - 128;

    if (signal == SIGSEGV || signal == SIGFPE || signal == SIGILL)
        tpv_report_add(
            report,
            TPV_FINDING(TPV_ID_PROGRAM_FAULT, .evidence = { TPV_FIGURE("signal_number", signal) }),
            "the program crashed with signal %d (%s)", signal, strsignal(signal));
}

void tpv_session_seal(struct tpv_session *session)
{
    struct tpv_report *report = session->report;
    const char *path = session->start.settings.report;
    struct tpv_error err;
    bool verified = false;

    TPV_FOR (check, report->checks)
        verified |= check->cases > 0;
    if (!verified && report->verdict < TPV_UNTESTED)
        tpv_report_add(report, TPV_FINDING(TPV_ID_NOTHING_VERIFIED),
                       "every chosen check was skipped, so nothing was verified");
    note_crash(report, session->start.settings.program_status);
    if (report->leader && session->has_baseline)
        tpv_baseline_compare(report, &session->baseline);
    tpv_memory_keep(&session->memory, report, &session->start.settings);
    if (report->pool.exhausted)
        tpv_report_add(report, TPV_FINDING(TPV_ID_HOST_MEMORY), "the report is incomplete");
    report->seconds = tpv_now() - session->start.started;
    if (!report->leader || !path[0])
        return;

    char *text = tpv_report_format(report, "json");
    if (tpv_whole_file_write(path, text, &err) < 0)
        tpv_report_add(report, TPV_ERROR_FINDING(&err, .check = "report"), "%s", err.message);
    free(text);
}
