#include "rank/health/incidents.h"

#include "common/base/text.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

/* Only a device's own word that it has failed is hardware. A time-out, a lock-up or a damaged file
 * system may as well come from software, from load or from a server. */
#define KIND(name, id, verdict, afterlife, ...)                                                    \
    static const struct tpv_incident_kind name = { TPV_ID_##id, TPV_##verdict, TPV_##afterlife,    \
                                                   __VA_ARGS__ }
KIND(switch_fatal, SXID, HARDWARE, WARNS_A_WHILE, "a fatal NVSwitch error", true, true);
KIND(switch_error, SXID, WARN, ONLY_NOTED, "an NVSwitch error", true, true);
KIND(no_detection, NVLINK_ERRORS, WARN, WARNS_A_WHILE, "a failure to detect NVLinks", true);
KIND(no_start, XID, WARN, ONLY_NOTED, "a failure to start a GPU", true);
KIND(disk_dead, DISK, HARDWARE, WARNS_FOR_GOOD, "a disk that has stopped working");
KIND(disk_fatal, DISK, HARDWARE, WARNS_A_WHILE, "a disk's fatal error");
KIND(disk_late, DISK, WARN, WARNS_A_WHILE, "a disk's time-out");
KIND(disk_error, DISK, WARN, WARNS_A_WHILE, "an I/O error");
KIND(array_degraded, DISK, WARN, WARNS_A_WHILE, "the loss of a disk from an array");
KIND(files_stopped, DISK, WARN, WARNS_FOR_GOOD, "a file system made read-only or shut down");
KIND(files_damaged, DISK, WARN, WARNS_A_WHILE, "a damaged file system");
KIND(lock_up, KERNEL, WARN, WARNS_A_WHILE, "a CPU's lock-up");
KIND(blocked, KERNEL, WARN, ONLY_NOTED, "a task that is blocked for minutes");
KIND(oops, KERNEL, WARN, WARNS_A_WHILE, "a fault in the kernel's own code");
KIND(uncorrected, MACHINE_CHECK, HARDWARE, WARNS_A_WHILE, "an uncorrected machine check");
KIND(survived, MACHINE_CHECK, WARN, WARNS_A_WHILE, "a hardware error that the kernel survived");
KIND(corrected, MACHINE_CHECK, WARN, ONLY_NOTED, "a corrected machine check");
KIND(cpu_hot, MACHINE_CHECK, WARN, ONLY_NOTED, "a CPU that is slowed by heat");
KIND(bus_fatal, PCIE_ERRORS, WARN, WARNS_A_WHILE, "a fatal PCIe error");
KIND(adapter_fatal, ADAPTER, HARDWARE, WARNS_A_WHILE, "an adapter's fatal error");
KIND(adapter_ailing, ADAPTER, WARN, WARNS_A_WHILE, "an adapter whose firmware does not answer");
KIND(adapter_hot, ADAPTER, WARN, WARNS_A_WHILE, "an adapter or its optics overheating");
KIND(optics_unfed, ADAPTER, WARN, WARNS_A_WHILE, "too little power for an adapter's optics");
/* Many healthy servers log this at each boot, since their slots do not advertise their power. */
KIND(slot_weak, ADAPTER, WARN, ONLY_NOTED, "too little power in an adapter's slot");

/* A pattern fits the start of a message. % is part of a word, @ is such a part that names the
 * subject, and * is any text. The first that fits decides, and without a kind it is harmless. */
static const struct {
    const char *pattern;
    const struct tpv_incident_kind *kind;
} messages[] = {
    { "nvidia-@: SXid (%): %, Fatal", &switch_fatal },
    { "nvidia-%: SXid (%): 22013, ", NULL }, /* at each start of some healthy boards */
    { "nvidia-@: SXid (%): %, Non-fatal", &switch_error },
    { "NVRM: *postRxDetLinkMask failed", &no_detection },
    { "NVRM: *Failed to update Rx Detect Link mask", &no_detection },
    { "NVRM: GPU @: RmInitAdapter failed", &no_start },
    { "NVRM: GPU @: rm_init_adapter failed", &no_start },

    { "nvme @: Removing after probe failure", &disk_dead },
    { "nvme @: Disabling device after reset failure", &disk_dead },
    { "nvme @: Device not ready; aborting", &disk_dead },
    { "nvme @: controller is down", &disk_fatal },
    { "nvme @: I/O *timeout, completion polled", NULL }, /* only an interrupt was late */
    { "nvme @: I/O *timeout", &disk_late },
    { "nvme @: queue *timeout", &disk_late },
    { "critical medium error, dev @,", &disk_fatal },
    { "%: critical medium error, dev @,", &disk_fatal },
    { "I/O error, dev @,", &disk_error },
    { "%: I/O error, dev @,", &disk_error },
    { "Buffer I/O error on dev @,", &disk_error },
    { "Buffer I/O error on device @,", &disk_error },
    { "sd @: rejecting I/O to offline device", &disk_error },
    { "sd @: *timing out command", &disk_late },
    { "md/raid%:@: Disk failure on", &array_degraded },
    { "md/raid:@: Disk failure on", &array_degraded },
    { "EXT%-fs (@): Remounting filesystem read-only", &files_stopped },
    { "EXT%-fs error (device @)", &files_damaged },
    { "Aborting journal on device @.", &files_damaged },
    { "XFS (@): *Shutting down filesystem", &files_stopped },
    { "XFS (@): Filesystem has been shut down", &files_stopped },
    { "XFS (@): metadata I/O error", &files_damaged },
    { "XFS (@): Metadata corruption detected", &files_damaged },
    { "BTRFS % (device @): forced readonly", &files_stopped },
    { "BTRFS % (device @ state %): forced readonly", &files_stopped },

    { "watchdog: BUG: soft lockup", &lock_up },
    { "NMI watchdog: BUG: soft lockup", &lock_up },
    { "BUG: soft lockup", &lock_up },
    { "BUG: workqueue lockup", &lock_up },
    { "NMI watchdog: Watchdog detected hard LOCKUP", &lock_up },
    { "watchdog: *Watchdog detected hard LOCKUP", &lock_up },
    { "Watchdog detected hard LOCKUP", &lock_up },
    { "rcu: INFO: % %etected stall", &lock_up },
    { "INFO: rcu% %etected stall", &lock_up },
    { "INFO: task *blocked for more than", &blocked },
    { "BUG: unable to handle", &oops },
    { "BUG: kernel NULL pointer dereference", &oops },
    { "Unable to handle kernel", &oops },
    { "kernel BUG at", &oops },
    { "general protection fault", &oops },
    { "Oops: ", &oops },

    { "mce: Uncorrected hardware memory error", &uncorrected },
    { "mce: [Hardware Error]: CPU %: Machine Check Exception", &uncorrected },
    { "mce: [Hardware Error]: Machine check events logged", &corrected },
    { "[Hardware Error]: Uncorrected", &uncorrected },
    { "EDAC @: % UE ", &uncorrected },
    { "{%}[Hardware Error]: event severity: fatal", &uncorrected },
    { "{%}[Hardware Error]: event severity: recoverable", &survived },
    { "Memory failure: %: recovery action", &survived },
    { "mce: CPU%: % temperature *above threshold", &cpu_hot },
    { "CPU%: % temperature *above threshold", &cpu_hot },
    { "pcieport @: AER: *Uncorrect% (Fatal)", &bus_fatal },
    { "pcieport @: DPC: containment event", &bus_fatal },

    { "mlx5_core @: *Fatal error % detected", &adapter_fatal },
    { "mlx5_core @: *device's health compromised", &adapter_ailing },
    { "mlx5_core @: *timeout. Will cause a leak", &adapter_ailing },
    { "mlx5_core @: *High Temperature", &adapter_hot },
    { "mlx5_core @: *High temperature", &adapter_hot },
    { "mlx5_core @: *Power budget exceeded", &optics_unfed },
    { "mlx5_core @: *Detected insufficient power", &slot_weak },
};

struct subject {
    const char *text;
    int length;
};

static bool is_wildcard(char c)
{
    return c == '%' || c == '@' || c == '*';
}

/* It calls itself once for each wildcard of the pattern. */
/* NOLINTNEXTLINE(misc-no-recursion) */
static bool fits(const char *pattern, const char *text, struct subject *subject)
{
    for (; !is_wildcard(*pattern); pattern++, text++)
        if (!*pattern || *pattern != *text)
            return !*pattern;

    /* No device's name is longer, and the limit bounds the search. */
    const size_t most = *pattern == '*' ? strlen(text) : TPV_MIN(strcspn(text, " "), 40);
    for (size_t length = *pattern != '*'; length <= most; length++) {
        if ((!is_wildcard(pattern[1]) && pattern[1] && pattern[1] != text[length]) ||
            !fits(pattern + 1, text + length, subject))
            continue;
        if (*pattern == '@')
            *subject = (struct subject){ text, (int)length };
        return true;
    }
    return false;
}

/* Images that users mount, and the management controller's empty drives, give errors too. */
static bool is_no_disk(const char *name)
{
    static const char *const prefixes[] = { "loop", "nbd", "sr", "fd", "zram" };

    for (size_t i = 0; i < TPV_COUNT(prefixes); i++)
        if (strncmp(name, prefixes[i], strlen(prefixes[i])) == 0)
            return true;
    return false;
}

static int weight(const struct tpv_incident *incident)
{
    return incident->fresh ? 8 + (int)incident->kind->verdict : (int)incident->kind->afterlife;
}

static void insert(struct tpv_incident_log *log, const struct tpv_incident *incident)
{
    struct tpv_incident *slightest = log->each;

    for (struct tpv_incident *known = log->each; known < log->each + log->count; known++) {
        if (known->kind == incident->kind && strcmp(known->subject, incident->subject) == 0) {
            if (!known->fresh)
                *known = *incident;
            return;
        }
        if (weight(known) < weight(slightest))
            slightest = known;
    }
    if (log->count < TPV_MAX_INCIDENTS)
        log->each[log->count++] = *incident;
    else if (weight(slightest) < weight(incident))
        *slightest = *incident;
}

void tpv_incidents_parse(struct tpv_incident_log *log, const char *text, double seconds, bool fresh)
{
    struct subject subject = { "", 0 };
    size_t i = 0;

    /* A log has thousands of lines, and the first letter rules out most patterns. */
    while (i < TPV_COUNT(messages) &&
           ((*messages[i].pattern != *text && *messages[i].pattern != '%') ||
            !fits(messages[i].pattern, text, &subject)))
        i++;
    if (i == TPV_COUNT(messages) || !messages[i].kind)
        return;

    struct tpv_incident incident = { messages[i].kind, .seconds = seconds, .fresh = fresh };
    snprintf(incident.subject, sizeof incident.subject, "%.*s", subject.length, subject.text);
    if (incident.kind->quoted)
        tpv_text_copy(incident.quote, sizeof incident.quote, strchr(text, ' ') + 1);
    tpv_text_clean(incident.subject);
    tpv_text_clean(incident.quote);
    if (incident.kind->id != TPV_ID_DISK || !is_no_disk(incident.subject))
        insert(log, &incident);
}

void tpv_incidents_driver_loaded(struct tpv_incident_log *log)
{
    const int count = log->count;

    log->count = 0;
    for (int i = 0; i < count; i++)
        if (!log->each[i].kind->of_gpus)
            log->each[log->count++] = log->each[i];
}

bool tpv_incidents_start_failed(const struct tpv_incident_log *log, const char *address)
{
    for (int i = 0; i < log->count; i++)
        if (log->each[i].kind == &no_start &&
            strncasecmp(log->each[i].subject, address, strlen(address)) == 0)
            return true;
    return false;
}
