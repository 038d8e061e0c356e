/* Framed messages on a stream socket, queued in both directions so that nobody has to block. */
#ifndef TPV_NET_WIRE_H
#define TPV_NET_WIRE_H

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

struct tpv_queue {
    unsigned char *bytes;
    size_t start, end, capacity;
};

struct tpv_wire {
    int fd;      /* -1 when closed */
    bool broken; /* nothing more will arrive; frames already read can still be taken */
    struct tpv_queue in, out;
};

/* data is not aligned, and lasts until the wire is next read. */
struct tpv_frame {
    uint32_t type;
    uint32_t bytes;
    const unsigned char *data;
};

void tpv_wire_open(struct tpv_wire *wire, int fd);
void tpv_wire_close(struct tpv_wire *wire);

/* Each queues a frame and sends what the socket takes. A failure shows as wire->broken. */
void tpv_wire_put(struct tpv_wire *wire, uint32_t type, const void *data, size_t bytes);
void tpv_wire_put_parts(struct tpv_wire *wire, uint32_t type, const void *head, size_t head_bytes,
                        const void *body, size_t body_bytes);
void tpv_wire_put_json(struct tpv_wire *wire, uint32_t type, json_t *consumed);

/* Sends and reads what the socket allows now. */
void tpv_wire_pump(struct tpv_wire *wire);

/* The events of poll() after which pumping is worth while. */
short tpv_wire_events(const struct tpv_wire *wire);

bool tpv_wire_take(struct tpv_wire *wire, struct tpv_frame *frame);

/* Blocking forms. False where the wire broke or the deadline passed. */
bool tpv_wire_await(struct tpv_wire *wire, struct tpv_frame *frame, double deadline);
bool tpv_wire_flush(struct tpv_wire *wire, double deadline);

/* NULL, or false, where the frame does not hold such a thing. */
json_t *tpv_frame_json(const struct tpv_frame *frame);
bool tpv_frame_struct(const struct tpv_frame *frame, void *out, size_t bytes);

#endif
