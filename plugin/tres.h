/* Slurm's lists of trackable resources. Each function takes NULL for an empty one. */
#ifndef TPV_PLUGIN_TRES_H
#define TPV_PLUGIN_TRES_H

/* The GPUs in "gpu:a100:2(IDX:0,3),shard:4", "cpu=2,gres/gpu=1" and the like. */
int tpv_tres_gpus(const char *list);

/* The memory in "cpu=2,mem=1.50G", in MiB; 0 where there is none. */
double tpv_tres_memory(const char *list);

#endif
