/* The process in which one side's code runs, built for that side's processor. It knows no file format and no
 * instruction: process.rs tells it what to map and where to write, and then gives it cases to run. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "guest.h"

#if defined __x86_64__
#define PC(context) (context)->uc_mcontext.gregs[REG_RIP]
#elif defined __i386__
#define PC(context) (context)->uc_mcontext.gregs[REG_EIP]
#else
#define PC(context) (context)->uc_mcontext.pc
#endif

enum { OPEN = 1, SYMBOL, MAP, POKE, PEEK, PROTECT, KEEP, LACKING, TRACE, COPIES, CASES, RUN, EXTENT, COPY };
/* As Opening in process.rs. */
enum { OWN_FIRST, APART, GUEST_FIRST };
/* In the flags of a run, and of a case. */
enum { FRESH = 1, TRACED = 2, ORIGINAL = 4 };
enum { JUMBLE = 4 };
enum { FROM = 200, TO = 201, PAGE = 4096, PARAMS = 1 << 13, ROOM = 256 << 20, HEAD = 13, CUSHION = 64 << 10 };

/* The cases from `start` to `end` of the batch, each with this fuel; and the hash that their outcomes should have, or 0. */
typedef struct {
    uint64_t start, end, fuel, expected;
} Job;

uint64_t rp_bits[PARAMS], rp_result, rp_spare;
const uint8_t *rp_bytes[PARAMS];
uint32_t rp_length[PARAMS], rp_notes;
uint8_t *rp_out, *rp_out_limit;
int rp_is_original;

/* How a run went, as Guest::run reads it. The outcomes follow. It is shared with the child that runs a driver's cases. */
static struct {
    uint64_t done, notes, missed, lacked, outcome_bytes, trace_bytes, stop, globals;
    /* The cases that were begun, the job in hand, and where its next case starts. */
    uint64_t serial, job, next;
} *batch;
static const Job *jobs;
static size_t job_count;
static int flags, detail;
static uint8_t *outcomes, *traces, *cases, *message;
static struct {
    uint8_t *start, *copy;
    size_t size;
} kept[64];
static size_t kept_count;
static uintptr_t lacking, lacking_size, extent, extent_size;

/* The C library's own. The sanitizers' would object to the gaps that they put between globals. */
static void *(*unchecked_copy)(void *, const void *, size_t);
static int (*unchecked_compare)(const void *, const void *, size_t);

static sigjmp_buf escape;
static volatile int calling, ending;
static volatile uint64_t ending_value;
static const char *volatile ending_name;
static uint64_t patience_ms;

void *rp_map(size_t size, int shared) {
    int kind = MAP_ANONYMOUS | MAP_NORESERVE | (shared ? MAP_SHARED : MAP_PRIVATE);
    void *mapped = mmap(0, size, PROT_READ | PROT_WRITE, kind, -1, 0);
    if (mapped == MAP_FAILED) _exit(71);
    return mapped;
}

int rp_is_static(const void *pointer) {
    return (uintptr_t)pointer - extent < extent_size;
}

uint64_t rp_hash(uint64_t hash, const uint8_t *bytes, size_t size) {
    for (size_t at = 0; at < size; at += 8) {
        uint64_t word = 0;
        if (size - at >= 8) memcpy(&word, bytes + at, 8);
        else memcpy(&word, bytes + at, size - at);
        hash = (hash ^ word) * 0x9e3779b97f4a7c15;
        hash ^= hash >> 29;
    }
    return hash * 0xbf58476d1ce4e5b9 + size;
}

void rp_end(int status, uint64_t value, const char *name) {
    calling = 0, ending = status, ending_value = value, ending_name = name;
    siglongjmp(escape, 1);
}

void rp_miss(uintptr_t target) {
    batch->missed = target;
    rp_end(RP_CRASHED, SIGSEGV, 0);
}

void rp_scan_globals(void) {
    for (size_t i = 0; i < kept_count; i++) rp_scan(kept[i].start, kept[i].size);
}

static void restore_globals(void) {
    for (size_t i = 0; i < kept_count; i++) unchecked_copy(kept[i].start, kept[i].copy, kept[i].size);
    rp_drop_blocks();
}

static int globals_changed(void) {
    for (size_t i = 0; i < kept_count; i++)
        if (unchecked_compare(kept[i].start, kept[i].copy, kept[i].size)) return 1;
    return 0;
}

static uint64_t hash_globals(void) {
    uint64_t hash = 0;
    for (size_t i = 0; i < kept_count; i++) hash = rp_hash(hash, kept[i].start, kept[i].size);
    return hash;
}

/* A declared global is put back by the harness, so that only the others show as changed. */
void rp_reset_global(void *start, size_t size) {
    for (size_t i = 0; i < kept_count; i++) {
        size_t offset = (uint8_t *)start - kept[i].start;
        if (offset < kept[i].size && size <= kept[i].size - offset) unchecked_copy(start, kept[i].copy + offset, size);
    }
}

static uint64_t milliseconds(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/* By processor time, so that a busy machine does not turn a slow call into a hang. */
static int overdue(void) {
    static uint64_t watched, used, began;
    uint64_t processor = milliseconds(CLOCK_PROCESS_CPUTIME_ID), clock = milliseconds(CLOCK_MONOTONIC);
    if (watched != batch->serial) watched = batch->serial, used = processor, began = clock;
    return processor - used >= patience_ms || clock - began >= 5000 + patience_ms;
}

static void interrupt(int number, siginfo_t *about, void *state) {
    ucontext_t *context = state;
    uintptr_t address = (uintptr_t)about->si_addr;
    if (number == SIGALRM) {
        if (calling && overdue()) rp_end(RP_HUNG, 0, 0);
        return;
    }
    /* The guest itself is damaged. */
    if (!calling) signal(number, SIG_DFL), raise(number);
    if (number == SIGSEGV && address - lacking < lacking_size) batch->lacked = address;
    /* Traced code cannot be executed where it lies, so every way into it ends up here. */
    if (number == SIGSEGV && address == (uintptr_t)PC(context) && rp_trace_is_text(address)) {
        PC(context) = rp_trace_enter(address);
        return;
    }
    rp_end(RP_CRASHED, number, 0);
}

static void tick(long microseconds) {
    setitimer(ITIMER_REAL, &(struct itimerval){{0, microseconds}, {0, microseconds}}, 0);
}

static void write_head(int status, uint64_t value) {
    uint8_t *outcome = outcomes + batch->outcome_bytes;
    uint32_t length = rp_out - outcome - 4;
    memcpy(outcome, &length, 4);
    outcome[4] = status | (rp_starved ? RP_STARVED : 0);
    memcpy(outcome + 5, &value, 8);
    batch->outcome_bytes = rp_out - outcomes;
    batch->done++;
}

static int has_case(void) {
    if (batch->next == jobs[batch->job].end && batch->job + 1 < job_count) batch->next = jobs[++batch->job].start;
    return batch->next < jobs[batch->job].end && !batch->stop;
}

static void take_case(void) {
    const uint8_t *next = cases + batch->next;
    rp_spare = *next++ & JUMBLE ? 0x4011223340445567 : 0;
    for (int param = 0; rp_shape[param]; param++) {
        memcpy(&rp_bits[param], next, 8);
        next += 8;
        if (rp_shape[param] != 'p') continue;
        memcpy(&rp_length[param], next, 4);
        rp_bytes[param] = next + 4;
        next += 4 + rp_length[param];
    }
    batch->next = next - cases;
    batch->serial++;
}

/* A global may hold a block of the usual heap, or of a strict one whose pages are unmapped afterwards. */
static int is_apart(void) {
    return rp_is_strict() || rp_manner.kind == RP_FIRST_VALUE;
}

static void settle_globals(int status) {
    int is_fresh = flags & FRESH;
    rp_reset_globals();
    if (is_fresh && status == RP_RETURNED && globals_changed()) rp_notes |= RP_WROTE_GLOBALS;
    int is_spoilt = status != RP_RETURNED && (flags & (FRESH | ORIGINAL));
    if (is_apart() || is_spoilt || (rp_notes & RP_WROTE_GLOBALS)) restore_globals();
    else if (!is_fresh && rp_has_new_blocks() && globals_changed() && !rp_keep_blocks()) restore_globals();
}

static void end_case(int status, uint64_t value) {
    const uint8_t *outcome = outcomes + batch->outcome_bytes;
    settle_globals(status);
    if (rp_driven) rp_clear_files();
    write_head(status, value);
    batch->notes |= rp_notes;
    int stop = status == RP_HUNG || batch->missed || batch->lacked;
    if (flags & TRACED) {
        uint64_t hash = status == RP_CRASHED || detail == RP_NEW_READS ? 1 : rp_hash(0, outcome, rp_out - outcome) | 2;
        uint64_t expected = jobs[batch->job].expected;
        batch->trace_bytes = (uint8_t *)rp_trace_end((uint64_t *)(traces + batch->trace_bytes), hash, stop) - traces;
        stop |= expected && expected != hash;
    }
    batch->stop = stop || batch->outcome_bytes > ROOM / 4 || batch->trace_bytes > ROOM / 4;
}

/* A case that fails leaves by rp_end. */
static __attribute__((noinline)) void run_cases(void) {
    while (has_case()) {
        take_case();
        rp_out = outcomes + batch->outcome_bytes + HEAD, rp_out_limit = rp_out + ROOM / 2;
        rp_result = rp_notes = 0, rp_remarks = (rp_remarks_t){0};
        rp_clear();
        if (flags & TRACED) rp_trace_begin(jobs[batch->job].fuel, detail, batch->serial);
        calling = 1;
        if (rp_manner.kind == RP_FIRST_VALUE) rp_see_first_value(rp_manner.first);
        else rp_case();
        rp_check_heap();
        rp_see_remarks();
        calling = 0;
        end_case(RP_RETURNED, rp_result);
    }
}

/* Code that overruns its frame spoils the cushion, and not what a failure goes back to. */
static __attribute__((noinline)) void run_cushioned(void) {
    char cushion[CUSHION];
    run_cases();
    __asm__ volatile("" : : "r"(cushion) : "memory");
}

static void run_some(void) {
    tick(10000);
    if (sigsetjmp(escape, 0)) {
        rp_abandon_step();
        rp_out = outcomes + batch->outcome_bytes + HEAD;
        if (ending_name && !rp_plain) rp_put(ending_name, strlen(ending_name));
        end_case(ending, ending_value);
        if (rp_driven) return tick(0);
    }
    run_cushioned();
    tick(0);
}

/* A driver's cases use the real heap and real files, so they run in a child, which a failure uses up. */
static void run_in_children(void) {
    while (has_case()) {
        uint64_t unfinished = batch->serial - batch->done;
        int status, child = fork();
        if (child < 0) _exit(71);
        if (!child) {
            prctl(PR_SET_PDEATHSIG, SIGKILL);
            run_some();
            _exit(0);
        }
        while (waitpid(child, &status, 0) < 0) {}
        if (batch->serial - batch->done == unfinished) continue;
        rp_out = outcomes + batch->outcome_bytes + HEAD;
        if (WIFEXITED(status)) write_head(RP_EXITED, WEXITSTATUS(status));
        else write_head(RP_CRASHED, WTERMSIG(status));
        rp_clear_files();
        rp_trace_begin(0, RP_QUIET, 0);
        if (flags & TRACED) batch->trace_bytes = (uint8_t *)rp_trace_end((uint64_t *)(traces + batch->trace_bytes), 3, 1) - traces;
        batch->stop = 1;
    }
}

/* Globals that are not fresh for each case are looked at once, since there may be megabytes of them. */
static void run(void) {
    uint64_t serial = batch->serial;
    memset(batch, 0, sizeof *batch);
    batch->serial = serial, batch->next = jobs->start, rp_is_original = flags & ORIGINAL;
    if (is_apart() || ((flags & FRESH) && globals_changed())) restore_globals();
    if (rp_driven) run_in_children();
    else run_some();
    if (flags & FRESH) return;
    if (rp_is_original && globals_changed()) batch->notes |= RP_WROTE_GLOBALS, restore_globals();
    if (!rp_is_original && (flags & TRACED)) batch->globals = hash_globals();
}

static void receive(void *into, size_t size) {
    for (ssize_t got; size; size -= got, into = (char *)into + got)
        if ((got = read(FROM, into, size)) <= 0) _exit(0);
}

static void send(const void *from, size_t size) {
    for (ssize_t put; size; size -= put, from = (const char *)from + put)
        if ((put = syscall(SYS_write, TO, from, size)) <= 0) _exit(0);
}

static void answer(uint64_t value, const char *text) {
    uint64_t head[2] = {value, text ? strlen(text) : 0};
    send(head, sizeof head);
    send(text, head[1]);
}

static void protect(uintptr_t start, size_t size, int rights) {
    mprotect((void *)(start / PAGE * PAGE), size + start % PAGE, rights);
}

/* At `hint` exactly; or, with a `step`, at the nearest free place, so that short branches reach it. */
static uintptr_t map_at(uintptr_t hint, size_t size, size_t step) {
    for (int tried = 0; tried < (step ? 2048 : 1); tried++) {
        uintptr_t at = tried % 2 ? hint - size - tried / 2 * step : hint + tried / 2 * step;
        void *mapped = mmap((void *)at, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        if (mapped != MAP_FAILED && (!step || (uintptr_t)mapped == at)) return (uintptr_t)mapped;
        if (mapped != MAP_FAILED) munmap(mapped, size);
    }
    return 0;
}

/* Windows code finds its exception chain and its stack's limits through FS or GS. */
static void make_thread_block(void) {
#ifdef RP_WINDOWS
    uintptr_t *block = rp_map(4 * PAGE, 0);
    block[0] = block[1] = (uintptr_t)-1, block[6] = (uintptr_t)block;
#ifdef __i386__
    unsigned segment[4] = {-1u, (uintptr_t)block, 4 * PAGE - 1, 0x41};
    if (!syscall(SYS_set_thread_area, segment)) __asm__ volatile("mov %w0, %%fs" : : "r"(segment[0] * 8 + 3));
#else
    syscall(SYS_arch_prctl, 0x1001, block);
#endif
#endif
}

int rp_is_sanitized(void) {
    return getenv("ASAN_OPTIONS") != 0;
}

static void offer_all(const rp_offer *offer) {
    for (; offer->name; offer++) answer((uintptr_t)offer->address, offer->name);
}

static void start(void) {
    static const int signals[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGABRT, SIGALRM};
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    dup2(0, FROM), dup2(1, TO);
    int null = open("/dev/null", O_RDWR);
    /* The sanitizers report on stderr. */
    if (!rp_is_sanitized()) dup2(null, 2);
    dup2(null, 0), dup2(null, 1), close(null);
    void *c_library = dlopen("libc.so.6", RTLD_NOW);
    unchecked_copy = dlsym(c_library, "memcpy"), unchecked_compare = dlsym(c_library, "memcmp");
    rp_find_letters(c_library);
    if (rp_driven) {
        int printed = open("printed", O_RDWR | O_CREAT | O_TRUNC, 0600);
        if (dup2(printed, 1) < 0) _exit(71);
        close(printed), unlink("printed");
    }
    batch = rp_map(ROOM, rp_driven), outcomes = (uint8_t *)(batch + 1), traces = rp_map(ROOM / 2, rp_driven);
    cases = rp_map(ROOM, 0), message = rp_map(ROOM / 4, 0);
    sigaltstack(&(stack_t){.ss_sp = rp_map(256 << 10, 0), .ss_size = 256 << 10}, 0);
    struct sigaction action = {.sa_sigaction = interrupt, .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART | SA_NODEFER};
    for (size_t i = 0; i < RP_COUNT(signals); i++) sigaction(signals[i], &action, 0);
    make_thread_block();
    answer((uintptr_t)rp_places, "places");
    answer((uintptr_t)rp_probe, "probe");
    answer((uintptr_t)abort, "abort");
    offer_all(rp_provided), offer_all(rp_printers), offer_all(rp_stubs);
    answer(0, 0);
}

int main(void) {
    void *library = 0;
    uintptr_t **loaded;
    start();
    for (;;) {
        uint64_t head[5], *words = (uint64_t *)message;
        receive(head, sizeof head);
        uintptr_t a = head[1], b = head[2], c = head[3], size = head[4];
        if (head[0] == POKE) protect(a, size, b);
        receive(head[0] == POKE ? (uint8_t *)a : head[0] == CASES ? cases : message, size);
        switch (head[0]) {
        case OPEN:
            /* A second C library needs a namespace of its own, and the sanitizers' library must come first. */
            if (a == APART) library = dlmopen(LM_ID_NEWLM, (char *)message, RTLD_NOW);
            else library = dlopen((char *)message, RTLD_NOW | (a == OWN_FIRST && !rp_is_sanitized() ? RTLD_DEEPBIND : 0));
            if (library && a == APART) rp_find_letters(library);
            if (library && !dlinfo(library, RTLD_DI_LINKMAP, &loaded)) answer((uintptr_t)loaded[0], 0);
            else answer(0, dlerror());
            break;
        case SYMBOL: answer((uintptr_t)dlsym(library, (char *)message), 0); break;
        case MAP: answer(map_at(a, b, c), 0); break;
        case POKE:
            if (b & PROT_EXEC) __builtin___clear_cache((char *)a, (char *)a + size);
            break;
        case PEEK: send((void *)a, b); break;
        case PROTECT: protect(a, b, c); break;
        case KEEP:
            if (kept_count == RP_COUNT(kept)) _exit(71);
            kept[kept_count].start = (uint8_t *)a, kept[kept_count].size = b;
            kept[kept_count++].copy = unchecked_copy(rp_map(b, 0), (void *)a, b);
            break;
        case EXTENT: extent = a, extent_size = b; break;
        case COPY: {
            void *variable = dlsym(RTLD_DEFAULT, (char *)message);
            if (variable) protect(a, b, PROT_READ | PROT_WRITE), memcpy((void *)a, variable, b);
            break;
        }
        case LACKING: lacking = a, lacking_size = b; break;
        case TRACE: answer((uintptr_t)rp_trace_setup(a, b, words[0], words[1], c), 0); break;
        case COPIES:
            for (size_t i = 0; i < size / 8; i += 2) rp_trace_copy(words[i], words[i + 1]);
            break;
        case RUN:
            memcpy(&rp_manner, message, sizeof rp_manner);
            jobs = (const Job *)(message + sizeof rp_manner), job_count = (size - sizeof rp_manner) / sizeof *jobs;
            flags = a, detail = b, patience_ms = c;
            run();
            send(batch, sizeof *batch + batch->outcome_bytes), send(traces, batch->trace_bytes);
            break;
        }
    }
}
