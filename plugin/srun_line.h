/* What srun's command line and variables say of the user's step. SPANK shows a plugin only its own
 * options. */
#ifndef TPV_PLUGIN_SRUN_LINE_H
#define TPV_PLUGIN_SRUN_LINE_H

#include "common/base/strings.h"
#include "plugin/subject.h"

/* The last program_words of line are the user's program. The subject points into line. */
void tpv_srun_line_read(const struct tpv_strings *line, int program_words,
                        struct tpv_subject *subject);

/* The last value before that word of an option with a letter and a long name, which
 * may be cut to its shortest length; or NULL. The lines of
 * sbatch and salloc are read in the same way. */
const char *tpv_line_value(const struct tpv_strings *line, int end, const char *name,
                           size_t shortest, char letter);

/* The level that follows a bare --tp-validate as a word of its own, or NULL. */
const char *tpv_line_stray_level(const struct tpv_strings *line, int program);

bool tpv_srun_line_is_heterogeneous(const struct tpv_strings *line);

/* Whether it names a job with --jobid. */
bool tpv_srun_line_joins(const struct tpv_strings *line, int program_words);

/* Whether the variables ask Slurm or pyxis for a container. */
bool tpv_container_in_environment(void);

#endif
