/* The heap that a case runs with. Fresh blocks have the same contents in each case, so that a stale read acts the same
 * each time. Blocks lie in the order in which they were made, and no address is used twice in a case. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "guest.h"

enum { HEAP = 256 << 20, MARGIN = 16, MOST = 1 << 21, FRESH = 0xa5, NO_PARAM = 0xffff, MOST_KEPT = 1 << 16 };
enum { UNREACHED, HANDED, REACHED, SCANNED };

/* The bytes `before` and `after` it must stay fresh. */
typedef struct {
    uint8_t *start;
    size_t size;
    uint8_t before, after, freed, reach;
} Block;

static Block *blocks;
static uint8_t *heap;
/* The first `kept` blocks are earlier cases'. */
static size_t count, used, kept, kept_bytes;

int32_t rp_failing, rp_starved;

/* Counts an allocation that may fail. */
int rp_fails(void) {
    if (rp_failing != RP_ALL_FAIL && (rp_failing <= 0 || --rp_failing)) return 0;
    errno = ENOMEM;
    return rp_starved = 1;
}

void rp_clear_heap(void) {
    rp_failing = rp_starved = 0;
    if (!heap) heap = rp_map(HEAP, 0), blocks = rp_map(MOST * sizeof *blocks, 0);
    count = kept, used = kept_bytes;
}

int rp_has_new_blocks(void) {
    for (size_t i = kept; i < count; i++)
        if (!blocks[i].freed) return 1;
    return 0;
}

/* For as long as globals may lead to them, as they do to a table that is made on first use. Gives whether there is room. */
int rp_keep_blocks(void) {
    kept = count, kept_bytes = used;
    return kept <= MOST_KEPT && kept_bytes <= HEAP / 4;
}

void rp_drop_blocks(void) {
    kept = kept_bytes = 0;
}

/* The block that a pointer points into, or just past. */
static Block *block_around(const void *pointer) {
    size_t low = 0, high = count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (blocks[middle].start <= (const uint8_t *)pointer) low = middle + 1;
        else high = middle;
    }
    Block *it = blocks + low - 1;
    return low && (size_t)((const uint8_t *)pointer - it->start) <= it->size ? it : 0;
}

int rp_is_block(const void *pointer) {
    return block_around(pointer) != 0;
}

static int holds_only(const uint8_t *bytes, size_t size, uint8_t byte) {
    return !size || (*bytes == byte && !memcmp(bytes, bytes + 1, size - 1));
}

static void check(const Block *it) {
    int whole = holds_only(it->start - it->before, it->before, FRESH) && holds_only(it->start + it->size, it->after, FRESH);
    if (whole && (!it->freed || holds_only(it->start, it->size, RP_FREED))) return;
    rp_end(RP_OVERRAN, rp_plain ? NO_PARAM : 0, "the memory that it allocated");
}

void *rp_malloc(size_t size) {
    if (rp_driven) return malloc(size);
    size_t padded = (size + MARGIN - 1) / MARGIN * MARGIN;
    if (size > HEAP || padded + 2 * MARGIN > HEAP - used || count == MOST) return 0;
    Block it = {heap + used + MARGIN, size, MARGIN, padded - size + MARGIN};
    if (rp_is_strict()) it.start = rp_guarded(padded, MARGIN);
    if (rp_manner.kind == RP_STRICT_START) it.before = 0;
    if (rp_manner.kind == RP_STRICT_END) it.after -= MARGIN;
    used += padded + 2 * MARGIN;
    memset(it.start - it.before, FRESH, it.before + size + it.after);
    blocks[count++] = it;
    return it.start;
}

void *rp_calloc(size_t count, size_t size) {
    void *block = __builtin_mul_overflow(count, size, &size) ? 0 : rp_malloc(size);
    return block ? memset(block, 0, size) : 0;
}

void rp_free(void *pointer) {
    if (!pointer || rp_free_given(pointer)) return;
    Block *it = block_around(pointer);
    if (!it) return free(pointer);
    if (it->start != pointer || it->freed) abort();
    check(it);
    it->freed = 1;
    memset(pointer, RP_FREED, it->size);
    if (rp_is_strict()) rp_withdraw(it->start, it->size);
}

void *rp_realloc(void *old, size_t size) {
    Block *it = block_around(old);
    size_t had = it ? it->size : 0;
    if (old && !it && !rp_given_size(old, &had)) return realloc(old, size);
    if (old && !size) return rp_free(old), NULL;
    void *block = rp_malloc(size);
    if (block && old) memcpy(block, old, had < size ? had : size), rp_free(old);
    return block;
}

static void raise_to(const void *pointer, int reach) {
    Block *it = block_around(pointer);
    if (it && it->reach < reach) it->reach = reach;
}

void rp_hand_over(const void *pointer) { raise_to(pointer, HANDED); }
void rp_reach(const void *pointer) { raise_to(pointer, REACHED); }

void rp_scan(const uint8_t *start, size_t size) {
    for (size_t at = -(uintptr_t)start % sizeof(void *); at + sizeof(void *) <= size; at += sizeof(void *))
        rp_reach(*(void *const *)(start + at));
}

/* A list may lead either way through the heap, so the sweeps go up and down in turn. */
static void spread(void) {
    for (int more = 1, down = 0; more--; down = !down)
        for (size_t i = 0; i < count; i++) {
            Block *it = blocks + (down ? count - 1 - i : i);
            if (it->reach != REACHED || it->freed) continue;
            it->reach = SCANNED, more = 1;
            rp_scan(it->start, it->size);
        }
}

/* Ends the case if anything was written around a block, or into one that was freed. A block that only a stub has may
 * be the stub's to keep, so those are counted and compared. What nothing leads to has leaked. */
void rp_check_heap(void) {
    size_t handed = 0, live = 0;
    for (Block *it = blocks + kept; it < blocks + count; it++) {
        if (!it->freed || !rp_is_strict()) check(it);
        live += !it->freed, handed += !it->freed && it->reach == HANDED;
    }
    if (!handed && !(live && rp_is_strict())) return;
    rp_scan_given(), rp_scan_globals(), spread();
    handed = 0;
    for (Block *it = blocks + kept; it < blocks + count; it++)
        if (!it->freed && it->reach == HANDED) handed++, it->reach = REACHED;
    if (handed) rp_key("blocks left with stubs"), rp_see_uint(handed);
    spread();
    for (Block *it = blocks + kept; it < blocks + count && rp_is_strict(); it++)
        if (!it->freed && it->reach == UNREACHED) rp_remarks.leaked += it->size;
}
