/* The memory that a case gives, and the heap that it runs with. Pointers are compared by what they point into,
 * since the two sides need not agree on addresses, or even on how wide one is. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "guest.h"

enum { FENCE = 64, ALIGNMENT = 64, ARENA = 512 << 20, HEAP = 256 << 20, MOST = 8192, FOLLOWED = 4096, HANDLE = 256 };

enum { FRESH = 0xa5, FREED = 0xdd, NO_PARAM = 0xffff };
enum { UNREACHED, REACHED, SHOWN };

/* It stands before each block of the heap. At least as many bytes after the block must stay fresh. */
typedef struct {
    uint64_t size, state;
} Block;

#define IN_USE 0x6c69766520626c6bull
#define GIVEN_BACK 0x6465616420626c6bull

typedef struct {
    const char *name;
    uint8_t *start, *copy;
    size_t size, element;
    int param, constant, freed, reach;
} Region;

static Region objects[MOST], marks[MOST];
static const void *followed[FOLLOWED];
static size_t object_count, mark_count, followed_count, arena_used, heap_used, handles_used;
static uint8_t *arena, *heap, *handles, fence[FENCE];
/* Whether a stub is showing its arguments. */
static int in_call;

void rp_clear(void) {
    if (!arena) {
        arena = rp_map(ARENA, 0), heap = rp_map(HEAP, 0);
        handles = mmap(0, MOST * HANDLE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    }
    if (fence[0] != RP_FILL)
        for (int i = 0; i < FENCE; i++) fence[i] = (0x80 | (0x25 + i * 37)) ^ 0xa5 ^ RP_FILL;
    in_call = 0;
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
    memset(start, RP_FILL, size);
    memcpy(start + size, fence, FENCE);
    objects[object_count++] = (Region){name, start, 0, size, element, param, constant, 0, UNREACHED};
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
        if (it->constant && !it->freed && memcmp(it->start, it->copy, it->size)) rp_end(RP_WROTE_INPUT, param, it->name);
    }
}

/* Of a copy of a struct whose declared fields have been blanked. */
void rp_check_padding(const void *blanked, size_t size) {
    for (size_t i = 0; i < size; i++)
        if (((const uint8_t *)blanked)[i] != RP_FILL) rp_notes |= RP_PADDING;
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

int rp_is_writable(const void *object) {
    Region *it = object_at(object);
    return it && !it->constant;
}

static Region *around(Region *it, size_t count, const uint8_t *pointer, size_t past) {
    for (; count--; it++)
        if ((size_t)(pointer - it->start) < it->size + past) return it;
    return 0;
}

static int see_known(const void *pointer) {
    if (!pointer) return rp_see_null(), 1;
    Region *it = object_at(pointer);
    if (!it) it = around(marks, mark_count, pointer, 0);
    if (!it) it = around(objects, object_count, pointer, 1);
    if (!it) return 0;
    size_t offset = (const uint8_t *)pointer - it->start;
    rp_see_offset(it->name, offset % it->element ? -(int64_t)offset : (int64_t)(offset / it->element));
    return 1;
}

/* Says where a pointer points, if that is null or known. If not, the caller shows what is there, and a mark tells
 * the file's own memory, which may not be freed and is the same on the next call, from memory that was allocated. */
int rp_see_place(const void *pointer) {
    Region *it = in_call ? around(objects, object_count, pointer, 0) : 0;
    if (it && it->reach == UNREACHED) it->reach = REACHED;
    if (see_known(pointer)) return 1;
    if (!in_call && rp_is_static(pointer)) rp_open('s');
    return 0;
}

void rp_see_output(const void *pointer) {
    if (!see_known(pointer)) rp_see_text("out");
}

void rp_begin_call(void) {
    in_call = 1;
    for (Region *it = objects; it < objects + object_count; it++) it->reach = UNREACHED;
}

/* True once in a call, for an object to which its arguments lead. */
int rp_is_reached(const void *object) {
    Region *it = object_at(object);
    return it && !it->freed && it->reach == REACHED && (it->reach = SHOWN);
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
    followed_count = in_call = 0;
}

static size_t span(size_t size) {
    return (size + 3 * sizeof(Block) - 1) / sizeof(Block) * sizeof(Block);
}

/* Ends the case if anything was written around a block, or into one that was freed. */
void rp_check_heap(void) {
    for (size_t at = 0; at < heap_used;) {
        const Block *block = (Block *)(heap + at);
        int freed = block->state == GIVEN_BACK, whole = (freed || block->state == IN_USE) && block->size < heap_used - at;
        const uint8_t *bytes = (uint8_t *)(block + 1);
        for (size_t i = freed ? 0 : block->size; whole && i < span(block->size) - sizeof *block; i++)
            whole = bytes[i] == (i < block->size ? FREED : FRESH);
        if (!whole) rp_end(RP_OVERRAN, rp_plain ? NO_PARAM : 0, "the memory that it allocated");
        at += span(block->size);
    }
}

/* Each case has an empty heap with the same contents, so that a leak or a stale read acts the same each time. */
void *rp_malloc(size_t size) {
    if (rp_driven) return malloc(size);
    if (size > HEAP - 64 || heap_used > HEAP - 64 - size) return 0;
    Block *block = (Block *)(heap + heap_used);
    *block = (Block){size, IN_USE};
    heap_used += span(size);
    return memset(block + 1, FRESH, span(size) - sizeof *block);
}

void *rp_calloc(size_t count, size_t size) {
    void *block = __builtin_mul_overflow(count, size, &size) ? 0 : rp_malloc(size);
    return block ? memset(block, 0, size) : 0;
}

void rp_free(void *pointer) {
    Region *given = object_at(pointer);
    if (!given) {
        if ((size_t)((uint8_t *)pointer - heap) >= HEAP) return free(pointer);
        Block *block = (Block *)pointer - 1;
        if (block->state != IN_USE) abort();
        block->state = GIVEN_BACK;
        memset(pointer, FREED, block->size);
        return;
    }
    if (rp_plain || given->freed++) abort();
    rp_open('{'), rp_key("free"), rp_see_place(pointer), rp_close();
    memset(pointer, FREED, given->size);
}

void *rp_realloc(void *old, size_t size) {
    Region *given = object_at(old);
    size_t had = given ? given->size : 0;
    if ((size_t)((uint8_t *)old - heap) < HEAP) had = ((Block *)old - 1)->size;
    else if (old && !given) return realloc(old, size);
    void *block = rp_malloc(size);
    if (block && old) memcpy(block, old, had < size ? had : size), rp_free(old);
    return block;
}
