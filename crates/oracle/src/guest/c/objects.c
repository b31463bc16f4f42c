/* The memory that a case gives, and the heap that it runs with. Pointers are compared by what they point into,
 * since the two sides need not agree on addresses, or even on how wide one is. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "guest.h"

enum { FENCE = 64, ALIGNMENT = 64, ARENA = 512 << 20, HEAP = 256 << 20, MOST = 8192, FOLLOWED = 4096, HANDLE = 256 };

typedef struct {
    const char *name;
    uint8_t *start, *copy;
    size_t size, element;
    int param, constant, freed;
} Region;

static Region objects[MOST], marks[MOST];
static const void *followed[FOLLOWED];
static size_t object_count, mark_count, followed_count, arena_used, heap_used, handles_used;
static uint8_t *arena, *heap, *handles, fence[FENCE];

void rp_clear(void) {
    if (!arena) {
        arena = rp_map(ARENA, 0), heap = rp_map(HEAP, 0);
        handles = mmap(0, MOST * HANDLE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        for (int i = 0; i < FENCE; i++) fence[i] = 0x80 | (0x25 + i * 37);
    }
    object_count = mark_count = followed_count = arena_used = heap_used = handles_used = 0;
}

static uint8_t *take(size_t size) {
    uint8_t *start = arena + arena_used;
    if (size > ARENA - ALIGNMENT - arena_used) rp_end(RP_HUNG, 0, 0);
    arena_used += (size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    return start;
}

void *rp_give(const char *name, int param, size_t count, size_t element, size_t offset, int constant) {
    size_t size = count * element;
    uint8_t *start = take(2 * FENCE + offset + size) + FENCE + offset;
    memcpy(start - FENCE, fence, FENCE);
    memset(start, 0xa5, size);
    memcpy(start + size, fence, FENCE);
    objects[object_count++] = (Region){name, start, 0, size, element, param, constant, 0};
    return start;
}

void *rp_give_bytes(const char *name, int param, size_t element, int text, int constant) {
    size_t size = rp_length[param];
    /* Inputs that are alike in every way are one object, which a function may well test for. */
    for (Region *it = objects; it < objects + object_count && constant && rp_plain; it++)
        if (it->constant && it->size == size + text && rp_length[it->param] == size &&
            rp_bits[it->param] == rp_bits[param] && !memcmp(it->start, rp_bytes[param], size))
            return it->start;
    uint8_t *start = rp_give(name, param, size / element + text, element, rp_bits[param], constant);
    if (text) start[size] = 0;
    return memcpy(start, rp_bytes[param], size);
}

void rp_mark(const char *name, void *start, size_t size, size_t element) {
    marks[mark_count++] = (Region){.name = name, .start = start, .size = size, .element = element};
}

/* A pointer that can be passed on, and not followed. */
void *rp_handle(const char *name) {
    uint8_t *handle = handles + HANDLE * handles_used++;
    rp_mark(name, handle, HANDLE, 1);
    return handle;
}

void rp_seal(void) {
    for (Region *it = objects; it < objects + object_count; it++)
        if (it->constant) it->copy = memcpy(take(it->size), it->start, it->size);
}

void rp_check(void) {
    for (Region *it = objects; it < objects + object_count; it++) {
        uint64_t param = rp_plain ? it->param : 0;
        if (memcmp(it->start - FENCE, fence, FENCE) || memcmp(it->start + it->size, fence, FENCE))
            rp_end(RP_OVERRAN, param, it->name);
        if (it->constant && memcmp(it->start, it->copy, it->size)) rp_end(RP_WROTE_INPUT, param, it->name);
    }
}

/* Of a copy of a struct whose declared fields have been blanked. */
void rp_check_padding(const void *blanked, size_t size) {
    for (size_t i = 0; i < size; i++)
        if (((const uint8_t *)blanked)[i] != 0xa5) rp_notes |= RP_PADDING;
}

static Region *object_at(const void *pointer) {
    for (Region *it = objects; it < objects + object_count; it++)
        if (it->start == pointer) return it;
    return 0;
}

int rp_is_live(const void *object) {
    Region *it = object_at(object);
    return it && !it->freed;
}

static Region *around(Region *it, size_t count, const uint8_t *pointer, size_t past) {
    for (; count--; it++)
        if ((size_t)(pointer - it->start) < it->size + past) return it;
    return 0;
}

/* Says where a pointer points, if that is null or known. */
int rp_see_place(const void *pointer) {
    if (!pointer) return rp_see_null(), 1;
    Region *it = object_at(pointer);
    if (!it) it = around(marks, mark_count, pointer, 0);
    if (!it) it = around(objects, object_count, pointer, 1);
    if (!it) return 0;
    size_t offset = (const uint8_t *)pointer - it->start;
    rp_see_offset(it->name, offset % it->element ? -(int64_t)offset : (int64_t)(offset / it->element));
    return 1;
}

/* Whether the caller should go on to show a struct that the function made or found. */
int rp_follow(const void *pointer) {
    for (size_t i = 0; i < followed_count; i++)
        if (followed[i] == pointer) return rp_see_offset("shown", i), 0;
    if (followed_count == FOLLOWED) return rp_notes |= RP_TOO_DEEP, rp_see_null(), 0;
    followed[followed_count++] = pointer;
    return 1;
}

void rp_forget(void) {
    followed_count = 0;
}

/* Each case has an empty heap with the same contents, so that a leak or a stale read acts the same each time. */
void *rp_malloc(size_t size) {
    if (rp_driven) return malloc(size);
    if (size > HEAP - 64 || heap_used > HEAP - 64 - size) return 0;
    uint8_t *block = heap + heap_used + 16;
    heap_used += (size + 47) / 16 * 16;
    memcpy(block - 16, &size, sizeof size);
    return memset(block, 0xa5, size + 16);
}

void *rp_calloc(size_t count, size_t size) {
    void *block = __builtin_mul_overflow(count, size, &size) ? 0 : rp_malloc(size);
    return block ? memset(block, 0, size) : 0;
}

void rp_free(void *pointer) {
    Region *given = object_at(pointer);
    if (!given) {
        if ((size_t)((uint8_t *)pointer - heap) >= HEAP) free(pointer);
        return;
    }
    if (rp_plain || given->freed++) abort();
    rp_open('{'), rp_key("free"), rp_see_place(pointer), rp_close();
}

void *rp_realloc(void *old, size_t size) {
    Region *given = object_at(old);
    size_t had = given ? given->size : 0;
    if ((size_t)((uint8_t *)old - heap) < HEAP) memcpy(&had, (uint8_t *)old - 16, sizeof had);
    else if (old && !given) return realloc(old, size);
    void *block = rp_malloc(size);
    if (block && old) memcpy(block, old, had < size ? had : size), rp_free(old);
    return block;
}
