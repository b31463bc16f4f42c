/* The memory that a case gives. Pointers are compared by what they point into, since the two sides need not agree on
 * addresses, or even on how wide one is. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "guest.h"

enum { FENCE = 64, ALIGNMENT = 64, ARENA = 512 << 20, MOST = 1 << 15, FOLLOWED = 4096, HANDLE = 256, TWINS = 64 };
enum { PAGE = 4096, GUARDED = 128 << 20, ROOMS = 8, ROOM = (32 << 20) + PAGE };
enum { UNREACHED, REACHED, SHOWN };

typedef struct {
    const char *name;
    uint8_t *start;
    /* What a constant one must go on holding. */
    const uint8_t *copy;
    size_t size, element;
    int param, constant, freed, reach;
    /* The bytes of fence on each side. */
    size_t before, after;
    /* Whether its elements are copies, which have no marks; and for the nodes of a list, which have been freed. */
    int repeats;
    uint8_t *gone;
} Region;

rp_twin rp_twins[TWINS];
size_t rp_twin_count;

static Region objects[MOST], marks[MOST];
static const void *followed[FOLLOWED];
static size_t object_count, mark_count, followed_count, arena_used, guarded_used, handles_used;
/* `overlapped` is where the written one of two buffers that overlap starts. */
static uint8_t *arena, *guarded, *handles, *overlapped, fence[FENCE];
/* Whether a stub is showing its arguments. */
static int in_call;

static uint8_t *reserve(uintptr_t hint, size_t size) {
    return mmap((void *)hint, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
}

void rp_clear(void) {
    if (!arena) {
        /* A union may keep half of a pointer, so wide addresses are the same on both sides. */
        uintptr_t hint = sizeof hint == 8 ? 0x2f0060000000 : 0;
        arena = reserve(hint, ARENA + MOST * HANDLE), handles = arena + ARENA, guarded = reserve(0, GUARDED);
        if (mprotect(arena, ARENA, PROT_READ | PROT_WRITE)) _Exit(71);
    }
    if (fence[0] != RP_FILL)
        for (int i = 0; i < FENCE; i++) fence[i] = (0x80 | (0x25 + i * 37)) ^ 0xa5 ^ RP_FILL;
    if (guarded_used) mprotect(guarded, guarded_used, PROT_NONE);
    in_call = 0, overlapped = 0;
    object_count = mark_count = followed_count = arena_used = guarded_used = handles_used = rp_twin_count = 0;
    rp_clear_heap();
}

static uint8_t *take(size_t size) {
    uint8_t *start = arena + arena_used;
    if (size > ARENA - ALIGNMENT - arena_used) rp_end(RP_HUNG, 0, 0);
    arena_used += (size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    return start;
}

/* Memory with unmapped pages at the edge that the manner names, and `margin` more bytes at the other. */
uint8_t *rp_guarded(size_t size, size_t margin) {
    size_t length = (size + margin + PAGE - 1) / PAGE * PAGE;
    if (size > GUARDED || length + 2 * PAGE > GUARDED - guarded_used) rp_end(RP_HUNG, 0, 0);
    uint8_t *first = guarded + guarded_used + PAGE;
    guarded_used += PAGE + length;
    if (mprotect(first, length, PROT_READ | PROT_WRITE)) rp_end(RP_HUNG, 0, 0);
    return rp_manner.kind == RP_STRICT_END ? first + length - size : first;
}

/* Unmaps what rp_guarded gave. */
void rp_withdraw(uint8_t *start, size_t size) {
    size_t offset = (uintptr_t)start % PAGE;
    mprotect(start - offset, offset + size, PROT_NONE);
}

/* Each of a case's first objects ends just before unmapped memory, so that a read far past it faults. Where addresses
 * are wide, it is at the same one on both sides. */
static uint8_t *at_end_of_room(size_t size, size_t offset) {
    static uint8_t *rooms[ROOMS];
    if (!rooms[object_count]) {
        uintptr_t hint = sizeof hint == 8 ? 0x200000000000 + ((uint64_t)object_count << 36) : 0;
        rooms[object_count] = reserve(hint, ROOM + 2 * PAGE) + PAGE;
        if (mprotect(rooms[object_count], ROOM, PROT_READ | PROT_WRITE)) _Exit(71);
    }
    return rooms[object_count] + (ROOM - FENCE - size - offset) / ALIGNMENT * ALIGNMENT + offset;
}

/* With its fences, and nothing in it yet. */
static Region *give(const char *name, int param, size_t count, size_t element, size_t offset, int constant) {
    if (element && count > ARENA / element) rp_end(RP_HUNG, 0, 0);
    Region it = {name, 0, 0, count * element, element, param, constant, .before = FENCE, .after = FENCE};
    if (rp_is_strict()) it.start = rp_guarded(it.size, FENCE);
    else if (object_count < ROOMS && it.size <= ROOM - PAGE) it.start = at_end_of_room(it.size, offset);
    else it.start = take(2 * FENCE + offset + it.size) + FENCE + offset;
    if (rp_manner.kind == RP_STRICT_START) it.before = 0;
    if (rp_manner.kind == RP_STRICT_END) it.after = 0;
    memcpy(it.start - it.before, fence, it.before);
    memcpy(it.start + it.size, fence, it.after);
    objects[object_count] = it;
    return &objects[object_count++];
}

void *rp_give(const char *name, int param, size_t count, size_t element, size_t offset, int constant) {
    Region *it = give(name, param, count, element, offset, constant);
    return memset(it->start, RP_FILL, it->size);
}

/* More nodes for a list, each of which may be freed by itself. */
void *rp_give_nodes(const char *name, size_t count, size_t element, int constant) {
    Region *it = give(name, 0, count, element, 0, constant);
    it->repeats = 1, it->gone = memset(take(count), 0, count);
    return memset(it->start, RP_FILL, it->size);
}

/* One of the two buffers that the manner lays over each other. Neither has a fence, and either may change. */
static uint8_t *give_overlapping(const char *name, int param, size_t size, size_t element) {
    size_t room = rp_length[rp_manner.first] + rp_length[rp_manner.second] + 4 * FENCE;
    if (!overlapped) overlapped = (uint8_t *)memset(take(room), RP_FILL, room) + FENCE + rp_bits[rp_manner.first];
    uint8_t *start = overlapped + (param == rp_manner.second ? rp_manner.shift : 0);
    objects[object_count++] = (Region){name, start, 0, size, element, param, .constant = 0};
    return start;
}

void *rp_give_bytes(const char *name, int param, size_t element, int text, int constant) {
    size_t size = rp_length[param];
    int overlapping = rp_manner.kind == RP_OVERLAP;
    /* Inputs that are alike in every way are one object, which a function may well test for. */
    for (Region *it = objects; it < objects + object_count && constant && rp_plain && !overlapping; it++)
        if (it->constant && it->size == size + text && rp_length[it->param] == size &&
            rp_bits[it->param] == rp_bits[param] && !memcmp(it->start, rp_bytes[param], size))
            return it->start;
    uint8_t *start = overlapping && (param == rp_manner.first || param == rp_manner.second)
        ? give_overlapping(name, param, size + text, element)
        : give(name, param, size / element + text, element, rp_bits[param], constant)->start;
    if (text) start[size] = 0;
    else objects[object_count - 1].copy = rp_bytes[param];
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
        if (it->constant && !it->copy) it->copy = memcpy(take(it->size), it->start, it->size);
}

void rp_check(void) {
    for (Region *it = objects; it < objects + object_count; it++) {
        uint64_t param = rp_plain ? it->param : 0;
        if (memcmp(it->start - it->before, fence, it->before) || memcmp(it->start + it->size, fence, it->after))
            rp_end(RP_OVERRAN, param, it->name);
        if (it->constant && !it->freed && memcmp(it->start, it->copy, it->size)) rp_end(RP_WROTE_INPUT, param, it->name);
    }
}

/* Of a copy of a struct whose declared fields have been blanked. */
void rp_check_padding(const void *blanked, size_t size) {
    for (size_t i = 0; i < size; i++)
        if (((const uint8_t *)blanked)[i] != RP_FILL) rp_notes |= RP_PADDING;
}

/* A pointer into a twin counts as one into the object that it stands in for. */
static const void *object_of(const void *pointer) {
    for (rp_twin *it = rp_twins; it < rp_twins + rp_twin_count; it++)
        if ((size_t)((const uint8_t *)pointer - it->copy) < it->size) return it->object + ((const uint8_t *)pointer - it->copy);
    return pointer;
}

/* The object that starts there, or that has a list's node there. */
static Region *object_at(const void *pointer) {
    pointer = object_of(pointer);
    for (Region *it = objects; it < objects + object_count; it++) {
        size_t offset = (const uint8_t *)pointer - it->start;
        if (!offset || (it->gone && offset < it->size && offset % it->element == 0)) return it;
    }
    return 0;
}

/* Fills an array from its first elements. The last of those goes at the end alone, so that a search may go that far. */
void rp_repeat(void *array, size_t built) {
    Region *it = object_at(array);
    size_t count = it->element ? it->size / it->element : 0, last = built - 1;
    if (count <= built) return;
    it->repeats = 1;
    memcpy(it->start + (count - 1) * it->element, it->start + last * it->element, it->element);
    for (size_t i = last; i < count - 1; i++) memcpy(it->start + i * it->element, it->start + i % last * it->element, it->element);
}

int rp_is_live(const void *object) {
    Region *it = object_at(object);
    return it && !it->freed && !(it->gone && it->gone[((const uint8_t *)object - it->start) / it->element]);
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

int rp_is_given(const void *pointer) {
    return around(objects, object_count, pointer, 0) != 0;
}

/* What an argument points to, when the case has it point to another given `object` in place of its `own`. */
void *rp_share(void *own, void *object, size_t size, int writable) {
    Region *it = around(objects, object_count, object, 0);
    if (!own || !object || (writable && it && it->constant)) return own;
    if (rp_manner.kind != RP_APART || rp_twin_count == TWINS) return object;
    rp_twins[rp_twin_count] = (rp_twin){object, memcpy(take(size), object, size), memcpy(take(size), object, size), size};
    return rp_twins[rp_twin_count++].copy;
}

/* Gives each object the changes that were made to its twin. Two changes to one byte cannot both be kept. */
void rp_merge_twins(void) {
    for (rp_twin *it = rp_twins; it < rp_twins + rp_twin_count; it++) {
        for (size_t i = 0; i < it->size; i++) {
            if (it->copy[i] == it->before[i]) continue;
            if (it->object[i] != it->before[i] && it->object[i] != it->copy[i]) rp_see_text("changed twice");
            it->object[i] = it->copy[i];
        }
        memcpy(it->copy, it->object, it->size), memcpy(it->before, it->object, it->size);
    }
}

int rp_see_known(const void *pointer) {
    if (!pointer) return rp_see_null(), 1;
    if (pointer == stdin || pointer == stdout || pointer == stderr)
        return rp_see_text(pointer == stdin ? "stdin" : pointer == stdout ? "stdout" : "stderr"), 1;
    pointer = object_of(pointer);
    Region *it = object_at(pointer);
    if (!it) it = around(marks, mark_count, pointer, 0);
    if (!it) it = around(objects, object_count, pointer, 1);
    if (!it) return 0;
    size_t offset = (const uint8_t *)pointer - it->start;
    int in_bytes = offset % it->element && !it->repeats;
    rp_see_offset(it->name, in_bytes ? -(int64_t)offset : (int64_t)(offset / it->element));
    return 1;
}

/* Says where a pointer points, if that is null or known. If not, the caller shows what is there, and a mark tells
 * the file's own memory, which may not be freed and is the same on the next call, from memory that was allocated. */
int rp_see_place(const void *pointer) {
    Region *it = in_call ? around(objects, object_count, object_of(pointer), 0) : 0;
    if (it && it->reach == UNREACHED) it->reach = REACHED;
    if (rp_see_known(pointer)) return 1;
    if (in_call) rp_hand_over(pointer);
    else rp_reach(pointer);
    if (!in_call && rp_is_static(pointer)) rp_open('s');
    return 0;
}

void rp_see_output(const void *pointer) {
    if (!rp_see_known(pointer)) rp_see_text("out");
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

void rp_scan_given(void) {
    for (Region *it = objects; it < objects + object_count; it++) rp_scan(it->start, it->size);
}

int rp_given_size(const void *pointer, size_t *size) {
    Region *it = object_at(pointer);
    if (it) *size = it->gone ? it->element : it->size;
    return it != 0;
}

/* Whether it was a given object, whose freeing is compared as a call is. */
int rp_free_given(void *pointer) {
    pointer = (void *)object_of(pointer);
    Region *it = object_at(pointer);
    if (!it) return 0;
    if (rp_plain || !rp_is_live(pointer)) abort();
    if (it->gone) it->gone[((uint8_t *)pointer - it->start) / it->element] = 1, it->constant = 0;
    else it->freed = 1;
    rp_open('{'), rp_key("free"), rp_see_place(pointer), rp_close();
    memset(pointer, RP_FREED, it->gone ? it->element : it->size);
    return 1;
}
