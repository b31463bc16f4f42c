/* What reprove.h promises a driver, and its scratch folder. */
#define _GNU_SOURCE
#include <dirent.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "guest.h"
#include "reprove.h"

enum { LINE = 4096, SHOWN_BYTES = 256, FIRST_OWN_FILE = 200, DEEPEST = 16 };

static const uint8_t *next;
static size_t left;

size_t reprove_left(void) {
    return left;
}

void reprove_take_bytes(void *into, size_t size) {
    size_t had = size < left ? size : left;
    memcpy(into, next, had);
    memset((char *)into + had, 0, size - had);
    next += had, left -= had;
}

uint32_t reprove_take(uint32_t below) {
    uint32_t number = 0;
    reprove_take_bytes(&number, below - 1 < 256 ? 1 : below - 1 < 65536 ? 2 : 4);
    return below ? number % below : number;
}

void reprove_report(const char *format, ...) {
    char line[LINE], *text = line;
    va_list arguments, again;
    va_start(arguments, format);
    va_copy(again, arguments);
    int size = vsnprintf(line, LINE, format, arguments);
    if (size < 0 || (size >= LINE && vasprintf(&text, format, again) < 0)) abort();
    rp_see_bytes(text, size);
    if (text != line) free(text);
    va_end(again);
    va_end(arguments);
    rp_notes |= RP_REPORTED;
}

void reprove_report_bytes(const char *label, const void *bytes, size_t size) {
    rp_open('{'), rp_key(label);
    if (bytes) rp_see_bytes(bytes, size);
    else rp_see_null();
    rp_close();
    rp_notes |= RP_REPORTED;
}

void rp_drive(void *drive, int param) {
    next = rp_bytes[param], left = rp_length[param];
    ((void (*)(const uint8_t *, size_t))drive)(next, left);
}

static void see_file(int file) {
    static uint8_t block[1 << 16];
    uint64_t hash = 0, size = 0;
    for (ssize_t got; (got = read(file, block, sizeof block)) > 0; size += got) hash = rp_hash(hash, block, got);
    if (size <= SHOWN_BYTES) return rp_see_bytes(block, size);
    rp_open('{'), rp_key("size"), rp_see_uint(size), rp_key("hash"), rp_see_uint(hash), rp_close();
}

static void see_link(int folder, const char *name) {
    char target[LINE];
    ssize_t size = readlinkat(folder, name, target, sizeof target);
    rp_open('{'), rp_key("link to"), rp_see_bytes(target, size < 0 ? 0 : size), rp_close();
}

/* Shows a folder's files, or else removes them. */
static void walk(int folder, int show, int depth) {
    struct dirent **entries = 0;
    int count = scandirat(folder, ".", &entries, 0, alphasort);
    for (int i = 0; i < count; free(entries[i++])) {
        const char *name = entries[i]->d_name;
        if (!strcmp(name, ".") || !strcmp(name, "..")) continue;
        int inner = entries[i]->d_type == DT_DIR;
        int file = show || inner ? openat(folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK) : -1;
        if (show) rp_key(name), rp_notes |= RP_REPORTED | (depth == DEEPEST ? RP_TOO_DEEP : 0);
        if (show && inner) rp_open('{');
        if (inner && depth < DEEPEST) walk(file, show, depth + 1);
        if (show) inner ? rp_close() : entries[i]->d_type == DT_LNK ? see_link(folder, name) : see_file(file);
        else unlinkat(folder, name, inner ? AT_REMOVEDIR : 0);
        if (file >= 0) close(file);
    }
    free(entries);
}

/* By its path, since the code under test may have changed folder. */
static void visit(int show) {
    if (!chdir(getenv("RP_SCRATCH"))) walk(AT_FDCWD, show, 0);
}

void rp_see_files(void) {
    fflush(0);
    rp_key("files"), rp_open('{'), visit(1), rp_close();
    if (lseek(1, 0, SEEK_END) <= 0 || lseek(1, 0, SEEK_SET)) return;
    rp_key("stdout"), see_file(1);
    rp_notes |= RP_REPORTED;
}

void rp_clear_files(void) {
    if (close_range(3, FIRST_OWN_FILE - 1, 0))
        for (int file = 3; file < 32; file++) close(file);
    visit(0);
    if (lseek(1, 0, SEEK_END) > 0) ftruncate(1, lseek(1, 0, SEEK_SET));
}
