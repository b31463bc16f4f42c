/* What the instrumented copy calls. One entry serves every probe: it saves the registers, and a table that
 * copy.rs fills says what to read from them. This file is built to use no float or vector register. */
#include "guest.h"

enum { WAY, COMPARE, READ, JUMP, WATCH, CALL, BURN };
enum { VALUE, MEMORY, VECTOR, X87 };
enum { WHOLE, UNSIGNED_32, SIGNED_32, HIGH_BYTE, WIDENED_FLOAT };
enum { NO_REGISTER = 255, TURNS = 32 };

/* Its value, or its address, is base + (index << shift) + offset. */
typedef struct {
    uint8_t kind, size, base, index, shift, extend, unused[2];
    int64_t offset;
} Operand;

typedef struct {
    uint32_t kind, number;
    Operand a, b;
} Site;

static Site *sites;
static struct { uint32_t times, last; } *states;
static uint32_t touched[RP_SITES], *marks, *copies, touched_count, compared_count, read_count, serial, last_jump;
static uint64_t compared[RP_LOGGED][3], reads[RP_LOGGED][2], fuel, given_fuel, last_way, decisions, watched;
static uintptr_t image, image_size, text, text_end, cell;
/* `is_announced` is for a jump in a thunk, whose call has put itself in `last_jump`. */
static int detail, is_announced;

#if defined __x86_64__
__asm__(".globl rp_probe\nrp_probe: pushfq\n"
        ".irp r,r15,r14,r13,r12,r11,r10,r9,r8,rdi,rsi,rbp,rax,rbx,rdx,rcx,rax\npush %\\r\n.endr\n"
        "mov %rsp,%rdi; mov %rsp,%rbx; and $-16,%rsp; call rp_probed; mov %rbx,%rsp\n"
        ".irp r,rax,rcx,rdx,rbx,rbp,rbp,rsi,rdi,r8,r9,r10,r11,r12,r13,r14,r15\npop %\\r\n.endr\npopfq; ret");
#elif defined __i386__
__asm__(".globl rp_probe\nrp_probe: pushfl\n"
        ".irp r,edi,esi,ebp,eax,ebx,edx,ecx,eax\npush %\\r\n.endr\n"
        "mov %esp,%ebx; push %ebx; call rp_probed; mov %ebx,%esp\n"
        ".irp r,eax,ecx,edx,ebx,ebp,ebp,esi,edi\npop %\\r\n.endr\npopfl; ret");
#else
#define REGISTERS(op) ".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,17,18,19,20,21,22,23,24,25,26,27,28,29\n" \
    op " x\\n,[sp,#8*\\n]\n.endr\n"
__asm__(".globl rp_probe\nrp_probe: sub sp,sp,#272\n" REGISTERS("str")
        "mrs x0,nzcv\nstp x30,x0,[sp,#256]\nmov x0,sp\nbl rp_probed\nldp x30,x0,[sp,#256]\nmsr nzcv,x0\n"
        REGISTERS("ldr") "add sp,sp,#272\nret\n"
        /* Each entry is `fmov x0, dN; ret`. */
        "rp_vector: adr x1,1f\nadd x1,x1,x0,lsl #3\nbr x1\n1:\n.set n,0\n.rept 32\n"
        ".inst 0x9e660000+n*32\nret\n.set n,n+1\n.endr");
uint64_t rp_vector(uint64_t number);
#endif

static uint64_t double_bits(uint64_t negative, int exponent, uint64_t fraction) {
    return negative << 63 | (exponent <= 0 ? 0 : exponent >= 2047 ? 2047ull << 52 : (uint64_t)exponent << 52 | fraction);
}

static uint64_t float_register(const Operand *operand) {
#ifdef __aarch64__
    return rp_vector(operand->base);
#else
    static uint64_t saved[64] __attribute__((aligned(16)));
    __asm__ volatile("fxsave %0" : "=m"(saved));
    if (operand->kind == VECTOR) return saved[20 + 2 * operand->base];
    const uint64_t *wide = &saved[4 + 2 * operand->base];
    return double_bits(wide[1] >> 15 & 1, (int)(wide[1] & 0x7fff) - 16383 + 1023, wide[0] << 1 >> 12);
#endif
}

static inline uint64_t sum(const Operand *operand, const uintptr_t *registers) {
    uint64_t index = operand->index == NO_REGISTER ? 0 : registers[operand->index];
    if (operand->extend == UNSIGNED_32) index = (uint32_t)index;
    if (operand->extend == SIGNED_32) index = (int32_t)index;
    return (operand->base == NO_REGISTER ? 0 : registers[operand->base]) + (index << operand->shift) + operand->offset;
}

static uint64_t value(const Operand *operand, const uintptr_t *registers) {
    if (operand->kind >= VECTOR) return float_register(operand);
    uint64_t bits = sum(operand, registers);
    if (operand->kind == VALUE) return operand->extend == HIGH_BYTE ? bits >> 8 : bits;
    const void *at = (const void *)(uintptr_t)bits;
    bits = operand->size == 1 ? *(const uint8_t *)at : operand->size == 2 ? *(const uint16_t *)at
         : operand->size == 4 ? *(const uint32_t *)at : *(const uint64_t *)at;
    if (operand->extend != WIDENED_FLOAT) return bits;
    int exponent = bits >> 23 & 0xff;
    return double_bits(bits >> 31, exponent ? exponent - 127 + 1023 : 0, (bits & 0x7fffff) << 29);
}

static inline uint32_t touch(uint32_t site) {
    if (!states[site].times) touched[touched_count++] = site;
    return states[site].times++;
}

static inline void burn(void) {
    if (!--fuel) rp_end(RP_HUNG, 0, 0);
}

static inline void go(uint32_t site) {
    touch(site);
    last_way = sites[site].number;
    decisions = (decisions + site) * 0x9e3779b97f4a7c15 + (decisions >> 32);
    burn();
}

/* Keeps a site's first turns, and its last. */
static void compare(uint32_t site, uint32_t turn, uint32_t number, uint64_t left, uint64_t right) {
    if (turn < TURNS) states[site].last = compared_count < RP_LOGGED - 1 ? compared_count++ : compared_count;
    uint64_t *entry = compared[states[site].last];
    entry[0] = number, entry[1] = left, entry[2] = right;
}

static void log_read(uint32_t site, uint64_t address) {
    reads[read_count][0] = site, reads[read_count++][1] = address;
}

uintptr_t rp_trace_lookup(uintptr_t address) {
    if (!copies[address - text]) rp_miss(address);
    return cell + copies[address - text];
}

/* For a way in that took a signal, which costs as much time as this many conditions. */
uintptr_t rp_trace_enter(uintptr_t address) {
    enum { SIGNAL_FUEL = 64 };
    for (int i = 0; i < SIGNAL_FUEL; i++) burn();
    return rp_trace_lookup(address);
}

int rp_trace_is_text(uintptr_t address) {
    return address - text < text_end - text;
}

/* The sites after a jump's own are the ways of its table. */
static uintptr_t jump(uint32_t index, uintptr_t target) {
    uint32_t way = index + sites[index].b.offset;
    while (way > index && (uintptr_t)sites[way].a.offset != target) way--;
    if (way > index) go(way);
    else if (detail && (!touch(index) || states[index].last != (uint32_t)target) && read_count < RP_LOGGED / 2)
        states[index].last = target, log_read(index, target);
    if (!is_announced) last_jump = index;
    is_announced = 0;
    return rp_trace_is_text(target) ? rp_trace_lookup(target) : target;
}

/* A `keyword` is the file's own text, which was compared with another. Its marks are as in keywords.rs. */
void rp_trace_texts(uint64_t left, uint64_t right, const void *keyword, int is_equal) {
    if (!sites || !detail || !last_jump) return;
    if (compared_count < RP_LOGGED / 2) compare(last_jump, 0, sites[last_jump].number, left, right);
    if (keyword && read_count < RP_LOGGED / 2) log_read(last_jump, (uintptr_t)keyword | 1ull << 63 | (uint64_t)is_equal << 62);
}

/* Notes a test of whether two pointers are one object. */
static void compare_twins(uintptr_t left, uintptr_t right) {
    for (const rp_twin *it = rp_twins; it < rp_twins + rp_twin_count; it++) {
        uintptr_t object = (uintptr_t)it->object, copy = (uintptr_t)it->copy;
        if ((left == object && right == copy) || (left == copy && right == object)) rp_notes |= RP_COMPARED_TWINS;
    }
}

__attribute__((used, visibility("hidden"))) void rp_probed(uintptr_t *registers) {
#if defined __x86_64__
    uint32_t index = registers[18];
    registers[4] = (uintptr_t)&registers[19] + 128;
#elif defined __i386__
    uint32_t index = registers[10];
    registers[4] = (uintptr_t)&registers[11];
#else
    uint32_t index = *(uint32_t *)registers[32];
    registers[32] += 4;
    registers[16] = registers[34], registers[30] = registers[35], registers[31] = (uintptr_t)&registers[36];
#endif
    const Site *site = &sites[index];
    switch (site->kind) {
    case WAY: go(index); break;
    case COMPARE:
        if (rp_twin_count) compare_twins(value(&site->a, registers), value(&site->b, registers));
        if (detail) compare(index, touch(index), site->number, value(&site->a, registers), value(&site->b, registers));
        break;
    case READ: {
        uintptr_t offset = (uintptr_t)sum(&site->a, registers) - image;
        if (offset >= image_size || !detail || read_count == RP_LOGGED) break;
        /* A mark holds the last case to read the byte, and in its low bits, by which load. */
        uint32_t mark = serial << 10 | (index & 1023) | 1u << 31;
        if (detail == RP_NEW_READS ? marks[offset] != 0 : marks[offset] == mark) break;
        marks[offset] = mark;
        log_read(index, image + offset);
        break;
    }
    case JUMP:
        *(uintptr_t *)cell = jump(index, value(&site->a, registers));
#ifdef __aarch64__
        registers[site->b.base == 16 ? 34 : site->b.base == 30 ? 35 : site->b.base] = *(uintptr_t *)cell;
#endif
        break;
    case WATCH: watched = watched * 5 + value(&site->a, registers); break;
    case CALL: last_jump = index, is_announced = 1; break;
    case BURN: burn(); break;
    }
}

void *rp_trace_setup(uintptr_t start, size_t size, uintptr_t code, uintptr_t code_end, uintptr_t jump_cell) {
    image = start, image_size = size, text = code, text_end = code_end, cell = jump_cell;
    marks = rp_map(size * 4, rp_driven), copies = rp_map((code_end - code) * 4, 0);
    states = rp_map(RP_SITES * sizeof *states, 0);
    return sites = rp_map(RP_SITES * sizeof *sites, 0);
}

void rp_trace_copy(uintptr_t address, uintptr_t copy) {
    copies[address - text] = copy - cell;
}

void rp_trace_begin(uint64_t allowed, int wanted, uint32_t number) {
    while (touched_count) states[touched[--touched_count]].times = 0;
    compared_count = read_count = last_jump = is_announced = last_way = decisions = watched = 0;
    fuel = given_fuel = allowed, detail = wanted, serial = number;
}

/* As Trace in process.rs reads it. What an abandoned case read is still new to the next. */
uint64_t *rp_trace_end(uint64_t *record, uint64_t outcome, int abandoned) {
    uint64_t *next = record + 8;
    for (uint32_t i = 0; i < read_count && abandoned; i++)
        if (sites[reads[i][0]].kind == READ) marks[reads[i][1] - image] = 0;
    for (uint32_t i = 0; i < touched_count && detail; i++)
        if (sites[touched[i]].kind == WAY) *next++ = sites[touched[i]].number | (uint64_t)states[touched[i]].times << 32;
    record[0] = given_fuel - fuel, record[1] = last_way, record[2] = decisions, record[3] = watched;
    record[4] = outcome, record[5] = next - record - 8, record[6] = compared_count, record[7] = read_count;
    for (uint32_t i = 0; i < compared_count * 3; i++) *next++ = ((volatile uint64_t *)compared)[i];
    for (uint32_t i = 0; i < read_count * 2; i++) *next++ = ((volatile uint64_t *)reads)[i];
    return next;
}
