/* Accesses that another GPU observes or races with. All have system scope. */
#ifndef TPV_KERNELS_PEER_MEMORY_CUH
#define TPV_KERNELS_PEER_MEMORY_CUH

#include "kernels/element.h"

/* What a thread moves with one instruction. Each word is atomic, but not the whole. */
template <unsigned WORDS> struct alignas(4 * WORDS) Packet {
    uint32_t word[WORDS];
};

TPV_FN void store_release(uint32_t *flag, uint32_t value)
{
    asm volatile("st.release.sys.global.u32 [%0], %1;" ::"l"(flag), "r"(value) : "memory");
}

TPV_FN uint32_t load_acquire(const uint32_t *flag)
{
    uint32_t value;

    asm volatile("ld.acquire.sys.global.u32 %0, [%1];" : "=r"(value) : "l"(flag) : "memory");
    return value;
}

TPV_FN void store_relaxed(Packet<1> *to, Packet<1> p)
{
    asm volatile("st.relaxed.sys.global.u32 [%0], %1;" ::"l"(to), "r"(p.word[0]) : "memory");
}

TPV_FN void store_relaxed(Packet<4> *to, Packet<4> p)
{
    asm volatile("st.relaxed.sys.global.v4.u32 [%0], {%1, %2, %3, %4};" ::"l"(to), "r"(p.word[0]),
                 "r"(p.word[1]), "r"(p.word[2]), "r"(p.word[3])
                 : "memory");
}

TPV_FN Packet<1> load_relaxed(const Packet<1> *from)
{
    Packet<1> p;

    asm volatile("ld.relaxed.sys.global.u32 %0, [%1];" : "=r"(p.word[0]) : "l"(from) : "memory");
    return p;
}

TPV_FN Packet<4> load_relaxed(const Packet<4> *from)
{
    Packet<4> p;

    asm volatile("ld.relaxed.sys.global.v4.u32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(p.word[0]), "=r"(p.word[1]), "=r"(p.word[2]), "=r"(p.word[3])
                 : "l"(from)
                 : "memory");
    return p;
}

#endif
