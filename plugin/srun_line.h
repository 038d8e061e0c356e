/* What srun's command line and variables say of the user's step. SPANK shows a plugin only its own
 * options. */
#ifndef TPV_PLUGIN_SRUN_LINE_H
#define TPV_PLUGIN_SRUN_LINE_H

#include "common/base/strings.h"
#include "plugin/subject.h"

/* The last program_words of line are the user's program. The subject points into line. */
void tpv_srun_line_read(const struct tpv_strings *line, int program_words,
                        struct tpv_subject *subject);

bool tpv_srun_line_is_heterogeneous(const struct tpv_strings *line);

/* Whether it names a job with --jobid. */
bool tpv_srun_line_joins(const struct tpv_strings *line, int program_words);

/* Whether the variables ask Slurm or pyxis for a container. */
bool tpv_container_in_environment(void);

#endif
