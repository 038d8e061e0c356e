#include "common/model/json.h"

json_t *tpv_error_to_json(const struct tpv_error *error)
{
    if (!error)
        return json_null();
    return json_pack("{s:s, s:s, s:o, s:o}", "id", tpv_ids[error->id].name, "verdict",
                     tpv_verdict_name(error->verdict), "message", tpv_json_text(error->message),
                     "remedy", tpv_json_text(error->remedy));
}

void tpv_error_from_json(struct tpv_reader *reader, json_t *json, struct tpv_error *out)
{
    const char *name = NULL, *verdict, *message, *remedy;

    if (!tpv_json_read(reader, json, "{s?s, s:s, s:s, s:s}", "id", &name, "verdict", &verdict,
                       "message", &message, "remedy", &remedy)) {
        tpv_error_set(out, TPV_ID_INTERNAL_ERROR, "an error is malformed: %s", reader->why);
        return;
    }

    const enum tpv_id id = tpv_id_from_name(name);
    tpv_error_set_with(out, id ? id : TPV_ID_ERROR, remedy, "%s", message);
}

json_t *tpv_gpu_to_json(const struct tpv_gpu *gpu, int index)
{
    if (!tpv_gpu_exists(gpu))
        return json_null();
    return json_pack("{s:o, s:o, s:o, s:i}", "uuid", tpv_json_text(gpu->uuid), "pci",
                     tpv_json_text(gpu->pci), "name", tpv_json_text(gpu->name), "index", index);
}

void tpv_gpu_from_json(struct tpv_reader *reader, json_t *json, struct tpv_gpu *out, int *index)
{
    const char *uuid, *pci, *name;

    *out = (struct tpv_gpu){ 0 };
    if (json_is_null(json) || !tpv_json_read(reader, json, "{s:s, s:s, s:s, s?i}", "uuid", &uuid,
                                             "pci", &pci, "name", &name, "index", index))
        return;
    TPV_KEEP_IN(out->uuid, uuid);
    TPV_KEEP_IN(out->pci, pci);
    TPV_KEEP_IN(out->name, name);
}

#define DETAILS_FORMAT(text) "[" text ", " text ", " text ", i, i]"
#define PORT_FORMAT(text) "[" text ", " text ", " text ", " text ", " text ", i, i, i, b, b, b, f]"
#define FACTS_FORMAT(text)                                                                         \
    "{s:" text ", s:" text ", s:" text ", s:" text ", s:" text ", s:" text ", s:" text             \
    ", s:o, s:o, s:o, s:o, s:i, s:i, s:i, s:o, s:i, s:i, s:i, s:i, s:[i, i, i, b, b, b], s:o, "    \
    "s:o, s:[i, i, " text ", " text "], s:[" text ", " text "]}"

static json_t *details_to_json(const struct tpv_gpu_details *d)
{
    return json_pack(DETAILS_FORMAT("o"), tpv_json_text(d->serial), tpv_json_text(d->vbios),
                     tpv_json_text(d->domain), d->nvlinks, d->pcie_width);
}

static void details_from_json(struct tpv_reader *reader, json_t *json, struct tpv_gpu_details *d)
{
    const char *serial, *vbios, *domain;

    if (!tpv_json_read(reader, json, DETAILS_FORMAT("s"), &serial, &vbios, &domain, &d->nvlinks,
                       &d->pcie_width))
        return;
    TPV_KEEP_IN(d->serial, serial);
    TPV_KEEP_IN(d->vbios, vbios);
    TPV_KEEP_IN(d->domain, domain);
}

static json_t *ports_to_json(const struct tpv_facts *f)
{
    json_t *ports = json_array();

    TPV_FOR (p, f->ports)
        tpv_json_append(&ports,
                        json_pack(PORT_FORMAT("o"), tpv_json_text(p->adapter),
                                  tpv_json_text(p->state), tpv_json_text(p->gid_type),
                                  tpv_json_text(p->pkey), tpv_json_text(p->firmware), p->number,
                                  p->kind, p->mtu, p->active, p->selected, p->gid_empty, p->gbps));
    return ports;
}

static void ports_from_json(struct tpv_reader *reader, json_t *json, struct tpv_facts *f)
{
    json_t *item;
    size_t i;

    json_array_foreach (tpv_json_list(reader, json), i, item) {
        struct tpv_port_facts p;
        int kind, active, selected, gid_empty;

        if (!tpv_json_read(reader, item, PORT_FORMAT("s"), &p.adapter, &p.state, &p.gid_type,
                           &p.pkey, &p.firmware, &p.number, &kind, &p.mtu, &active, &selected,
                           &gid_empty, &p.gbps))
            return;
        TPV_KEEP(reader, &p.adapter, &p.state, &p.gid_type, &p.pkey, &p.firmware);
        p.kind = (enum tpv_port_kind)kind;
        p.active = active;
        p.selected = selected;
        p.gid_empty = gid_empty;
        TPV_PUSH(reader->pool, f->ports, p);
    }
}

static json_t *settings_to_json(struct tpv_nccl_settings settings)
{
    json_t *list = json_array();

    TPV_FOR (s, settings)
        tpv_json_append(&list, json_pack("[o, o, b]", tpv_json_text(s->name),
                                         tpv_json_text(s->value), s->in_file));
    return list;
}

static struct tpv_nccl_settings settings_from_json(struct tpv_reader *reader, json_t *json)
{
    struct tpv_nccl_settings settings = { 0 };
    json_t *item;
    size_t i;

    json_array_foreach (tpv_json_list(reader, json), i, item) {
        const char *name, *value;
        int in_file;

        if (!tpv_json_read(reader, item, "[s, s, b]", &name, &value, &in_file))
            break;
        TPV_KEEP(reader, &name, &value);
        TPV_PUSH(reader->pool, settings, { name, value, in_file });
    }
    return settings;
}

json_t *tpv_facts_to_json(const struct tpv_facts *f)
{
    return json_pack(
        FACTS_FORMAT("o"), "host", tpv_json_text(f->host), "version", tpv_json_text(f->version),
        "driver_release", tpv_json_text(f->driver_release), "nccl_version",
        tpv_json_text(f->nccl_version), "nccl_path", tpv_json_text(f->nccl_path), "obstacles",
        tpv_json_text(f->obstacles), "handicap", tpv_json_text(f->handicap), "gpu",
        tpv_gpu_to_json(&f->gpu, f->gpu_index), "nccl_settings", settings_to_json(f->nccl_settings),
        "restricted", tpv_error_to_json(f->restricted), "no_nccl", tpv_error_to_json(f->no_nccl),
        "visible", f->visible, "allocated", f->allocated, "cuda_version", f->cuda_version, "ports",
        ports_to_json(f), "tasks", f->tasks, "open_files", f->open_files, "cpus", f->cpus,
        "first_cpu", f->first_cpu, "step", f->step.tasks_per_node, f->step.gpus_per_node,
        f->step.cpus_per_node, f->step.binds_gpus, f->step.container, f->step.unasked, "details",
        details_to_json(&f->details), "nccl_remarks", settings_to_json(f->nccl_remarks),
        "nccl_origin", f->nccl_origin.source, f->nccl_origin.found, tpv_json_text(f->hidden_nccl),
        tpv_json_text(f->hidden_version), "topology", tpv_json_text(f->leaf),
        tpv_json_text(f->bad_topology));
}

static const char *text_or_null(struct tpv_reader *reader, const char *text)
{
    return *text ? tpv_pool_text(reader->pool, text) : NULL;
}

static const struct tpv_error *error_or_null(struct tpv_reader *reader, json_t *json)
{
    struct tpv_error *error =
        json_is_null(json) ? NULL : tpv_pool_alloc(reader->pool, 1, sizeof *error);

    if (error)
        tpv_error_from_json(reader, json, error);
    return error;
}

void tpv_facts_from_json(struct tpv_reader *reader, json_t *json, struct tpv_facts *f)
{
    const char *host, *version, *release, *nccl, *path, *obstacles, *handicap, *hidden,
        *hidden_version, *leaf, *bad_topology;
    json_t *gpu, *settings, *remarks, *restricted, *no_nccl, *ports, *details;
    int binds_gpus, container, unasked, source, found;

    *f = (struct tpv_facts){ 0 };
    if (!tpv_json_read(reader, json, FACTS_FORMAT("s"), "host", &host, "version", &version,
                       "driver_release", &release, "nccl_version", &nccl, "nccl_path", &path,
                       "obstacles", &obstacles, "handicap", &handicap, "gpu", &gpu, "nccl_settings",
                       &settings, "restricted", &restricted, "no_nccl", &no_nccl, "visible",
                       &f->visible, "allocated", &f->allocated, "cuda_version", &f->cuda_version,
                       "ports", &ports, "tasks", &f->tasks, "open_files", &f->open_files, "cpus",
                       &f->cpus, "first_cpu", &f->first_cpu, "step", &f->step.tasks_per_node,
                       &f->step.gpus_per_node, &f->step.cpus_per_node, &binds_gpus, &container,
                       &unasked, "details", &details, "nccl_remarks", &remarks, "nccl_origin",
                       &source, &found, &hidden, &hidden_version, "topology", &leaf, &bad_topology))
        return;
    TPV_KEEP_IN(f->host, host);
    TPV_KEEP_IN(f->version, version);
    TPV_KEEP_IN(f->driver_release, release);
    TPV_KEEP_IN(f->nccl_version, nccl);
    f->nccl_path = text_or_null(reader, path);
    f->obstacles = text_or_null(reader, obstacles);
    f->handicap = text_or_null(reader, handicap);
    f->restricted = error_or_null(reader, restricted);
    f->no_nccl = error_or_null(reader, no_nccl);
    f->step.binds_gpus = binds_gpus;
    f->step.container = container;
    f->step.unasked = unasked;
    tpv_gpu_from_json(reader, gpu, &f->gpu, &f->gpu_index);
    details_from_json(reader, details, &f->details);
    ports_from_json(reader, ports, f);
    f->nccl_settings = settings_from_json(reader, settings);
    f->nccl_remarks = settings_from_json(reader, remarks);
    f->nccl_origin = (struct tpv_nccl_origin){ source, found };
    f->leaf = text_or_null(reader, leaf);
    f->bad_topology = text_or_null(reader, bad_topology);
    f->hidden_nccl = text_or_null(reader, hidden);
    TPV_KEEP_IN(f->hidden_version, hidden_version);
}
