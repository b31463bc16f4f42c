/* What a harness needs beside guest.h: for bit fields, strings in fields, unions, and the globals that are not reached. */

#ifdef RP_WINDOWS
#define BIT_LAYOUT __attribute__((ms_struct))
#else
#define BIT_LAYOUT
#endif

static inline void see_chars(const void *array, size_t size) {
    while (size && !((const uint8_t *)array)[size - 1]) size--;
    rp_see_bytes(array, size);
}

/* Whether it leads to something that the case gave. */
static inline int is_known(const void *pointer) {
    uint8_t *start = rp_out;
    int known = pointer && rp_see_known(pointer);
    rp_out = start;
    return known;
}

static inline int is_address(const void *pointer) {
    return is_known(pointer) || rp_is_static(pointer) || rp_is_block(pointer);
}

/* A union's pointer, or null if it is not to be followed. Bits that are no address are another member's, and show as a
 * number. Where several members have pointers, nothing tells what type a new object has. */
static inline void *held_pointer(const char *name, void *pointer, int is_ambiguous, uint64_t mask) {
    if (!pointer || is_known(pointer) || (is_address(pointer) && !is_ambiguous)) return pointer;
    rp_key(name);
    if (is_address(pointer)) rp_see_untyped();
    else rp_see_uint((uintptr_t)pointer & mask);
    return 0;
}

/* A global that the original does not reach holds noise, so that it shows if a rebuild reads or writes it. */
typedef struct {
    const char *name;
    size_t place, size;
} unreached_t;

enum { NOISE = 4096 };

/* NOISE bytes, which are zeros for a seed of 0. */
static inline const uint8_t *noise(uint32_t seed, size_t which) {
    static uint64_t zeros[NOISE / 8], pool[2 * NOISE / 8];
    if (!pool[0])
        for (uint64_t i = 0; i < RP_COUNT(pool); i++) pool[i] = rp_draw(i, 0, UINT64_MAX) * 0x9e3779b97f4a7c15 + !i;
    return seed ? (uint8_t *)pool + (seed + which * (seed / NOISE * 2 + 61)) % NOISE : (uint8_t *)zeros;
}

static inline void fill_unreached(const unreached_t *it, uint32_t seed) {
    for (; it->name; it++)
        for (size_t at = 0; at < it->size; at += NOISE) {
            size_t size = it->size - at < NOISE ? it->size - at : NOISE;
            __builtin_memcpy((uint8_t *)rp_places[it->place] + at, noise(seed, it->place), size);
        }
}

/* Shows each run of bytes that has changed. */
static inline void see_unreached(const unreached_t *it, uint32_t seed) {
    for (; it->name; it++)
        for (size_t at = 0; at < it->size; at += NOISE) {
            const uint8_t *now = (uint8_t *)rp_places[it->place] + at, *was = noise(seed, it->place);
            size_t first = 0, end = it->size - at < NOISE ? it->size - at : NOISE;
            if (!__builtin_memcmp(now, was, end)) continue;
            while (now[first] == was[first]) first++;
            while (now[end - 1] == was[end - 1]) end--;
            rp_key(it->name), rp_open('{');
            rp_key("changed at byte"), rp_see_uint(at + first), rp_key("to"), rp_see_bytes(now + first, end - first);
            rp_close();
        }
}
