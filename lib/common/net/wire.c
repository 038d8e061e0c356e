#include "common/net/wire.h"

#include "common/net/tcp.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define LARGEST_FRAME (64 * TPV_MIB)
#define READ_BYTES (4 * TPV_KIB)

struct header {
    uint32_t type, bytes;
};

void tpv_wire_open(struct tpv_wire *wire, int fd)
{
    *wire = (struct tpv_wire){ .fd = fd, .broken = fd < 0 };
}

void tpv_wire_close(struct tpv_wire *wire)
{
    if (wire->fd >= 0)
        close(wire->fd);
    free(wire->in.bytes);
    free(wire->out.bytes);
    tpv_wire_open(wire, -1);
}

static bool make_room(struct tpv_queue *queue, size_t bytes)
{
    if (queue->start > 0) {
        memmove(queue->bytes, queue->bytes + queue->start, queue->end - queue->start);
        queue->end -= queue->start;
        queue->start = 0;
    }
    if (queue->end + bytes <= queue->capacity)
        return true;

    const size_t capacity = 2 * (queue->end + bytes);
    unsigned char *grown = realloc(queue->bytes, capacity);
    if (!grown)
        return false;
    queue->bytes = grown;
    queue->capacity = capacity;
    return true;
}

static void append(struct tpv_queue *queue, const void *data, size_t bytes)
{
    if (bytes > 0)
        memcpy(queue->bytes + queue->end, data, bytes);
    queue->end += bytes;
}

static void send_queued(struct tpv_wire *wire)
{
    struct tpv_queue *out = &wire->out;

    while (out->start < out->end) {
        const ssize_t sent = send(wire->fd, out->bytes + out->start, out->end - out->start,
                                  MSG_NOSIGNAL | MSG_DONTWAIT);

        /* After an error the reading side finds the end, behind the peer's last words. */
        if (sent >= 0)
            out->start += (size_t)sent;
        else if (errno == EAGAIN)
            return;
        else if (errno != EINTR)
            out->start = out->end;
    }

    /* The hub has a wire for every rank, and must not keep room for each one's largest message. */
    if (out->capacity > READ_BYTES) {
        free(out->bytes);
        *out = (struct tpv_queue){ 0 };
    }
}

void tpv_wire_put_parts(struct tpv_wire *wire, uint32_t type, const void *head, size_t head_bytes,
                        const void *body, size_t body_bytes)
{
    const struct header header = { type, (uint32_t)(head_bytes + body_bytes) };

    if (wire->broken || !make_room(&wire->out, sizeof header + header.bytes)) {
        wire->broken = true;
        return;
    }
    append(&wire->out, &header, sizeof header);
    append(&wire->out, head, head_bytes);
    append(&wire->out, body, body_bytes);
    send_queued(wire);
}

void tpv_wire_put(struct tpv_wire *wire, uint32_t type, const void *data, size_t bytes)
{
    tpv_wire_put_parts(wire, type, data, bytes, NULL, 0);
}

void tpv_wire_put_json(struct tpv_wire *wire, uint32_t type, json_t *consumed)
{
    char *text = json_dumps(consumed, JSON_COMPACT);

    if (text)
        tpv_wire_put(wire, type, text, strlen(text));
    else
        wire->broken = true;
    free(text);
    json_decref(consumed);
}

void tpv_wire_pump(struct tpv_wire *wire)
{
    struct tpv_queue *in = &wire->in;

    if (wire->broken)
        return;
    send_queued(wire);
    if (!make_room(in, READ_BYTES)) {
        wire->broken = true;
        return;
    }

    const ssize_t got = recv(wire->fd, in->bytes + in->end, in->capacity - in->end, MSG_DONTWAIT);
    if (got > 0)
        in->end += (size_t)got;
    else if (got == 0 || (errno != EAGAIN && errno != EINTR))
        wire->broken = true;
}

short tpv_wire_events(const struct tpv_wire *wire)
{
    return wire->out.start < wire->out.end ? POLLIN | POLLOUT : POLLIN;
}

bool tpv_wire_take(struct tpv_wire *wire, struct tpv_frame *frame)
{
    struct tpv_queue *in = &wire->in;
    struct header header;

    if (in->end - in->start < sizeof header)
        return false;
    memcpy(&header, in->bytes + in->start, sizeof header);
    if (header.bytes > LARGEST_FRAME)
        wire->broken = true;
    if (in->end - in->start - sizeof header < header.bytes)
        return false;
    *frame = (struct tpv_frame){ header.type, header.bytes, in->bytes + in->start + sizeof header };
    in->start += sizeof header + header.bytes;
    return true;
}

static bool pump_when_ready(struct tpv_wire *wire, double deadline)
{
    if (wire->broken || tpv_net_await(wire->fd, tpv_wire_events(wire), deadline) < 0)
        return false;
    tpv_wire_pump(wire);
    return true;
}

bool tpv_wire_await(struct tpv_wire *wire, struct tpv_frame *frame, double deadline)
{
    while (!tpv_wire_take(wire, frame))
        if (!pump_when_ready(wire, deadline))
            return false;
    return true;
}

bool tpv_wire_flush(struct tpv_wire *wire, double deadline)
{
    while (tpv_wire_events(wire) & POLLOUT)
        if (!pump_when_ready(wire, deadline))
            return false;
    return !wire->broken;
}

json_t *tpv_frame_json(const struct tpv_frame *frame)
{
    return json_loadb((const char *)frame->data, frame->bytes, 0, NULL);
}

bool tpv_frame_struct(const struct tpv_frame *frame, void *out, size_t bytes)
{
    if (frame->bytes < bytes)
        return false;
    memcpy(out, frame->data, bytes);
    return true;
}
