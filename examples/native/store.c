/* A rebuild of gdbm's open, store, fetch, delete and close: a list in memory, written out when it is closed. */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { READER = 0, NEWDB = 3, REPLACE = 1 };
enum { READER_CANT_DELETE = 11, READER_CANT_STORE = 12, ITEM_NOT_FOUND = 15, CANNOT_REPLACE = 17 };

typedef struct { char *bytes; int size; } Datum;
typedef struct Item { Datum key, value; struct Item *next; } Item;
typedef struct { int file, mode; Item *items; } Database;

static int error;

int *gdbm_errno_location(void) { return &error; }

static int fail(int why, int result) {
    error = why;
    return result;
}

static Datum copy(Datum it) { return (Datum){memcpy(malloc(it.size + 1), it.bytes, it.size), it.size}; }

static Item **find(Database *db, Datum key) {
    Item **link = &db->items;
    while (*link && ((*link)->key.size != key.size || memcmp((*link)->key.bytes, key.bytes, key.size))) link = &(*link)->next;
    return link;
}

static void drop(Item **link) {
    Item *item = *link;
    *link = item->next;
    free(item->key.bytes), free(item->value.bytes), free(item);
}

static void add(Database *db, Datum key, Datum value) {
    Item *item = malloc(sizeof *item);
    *item = (Item){key, value, db->items};
    db->items = item;
}

static int get(int file, Datum *it) {
    if (read(file, &it->size, sizeof it->size) <= 0) return 0;
    return read(file, it->bytes = malloc(it->size + 1), it->size), 1;
}

static void put(int file, Datum it) { write(file, &it.size, sizeof it.size), write(file, it.bytes, it.size); }

Database *gdbm_open(const char *name, int block, int flags, int rights, void *fatal) {
    Database *db = calloc(1, sizeof *db);
    db->mode = flags & 7;
    db->file = open(name, O_RDWR | (db->mode == NEWDB ? O_CREAT | O_TRUNC : 0), rights);
    for (Datum key, value; get(db->file, &key); add(db, key, value)) get(db->file, &value);
    return db;
}

int gdbm_store(Database *db, Datum key, Datum value, int flag) {
    if (db->mode == READER) return fail(READER_CANT_STORE, -1);
    Item **link = find(db, key);
    if (*link && flag != REPLACE) return fail(CANNOT_REPLACE, 1);
    if (*link) drop(link);
    add(db, copy(key), copy(value));
    return 0;
}

Datum gdbm_fetch(Database *db, Datum key) {
    Item *item = *find(db, key);
    return item ? copy(item->value) : (Datum){0, fail(ITEM_NOT_FOUND, 0)};
}

int gdbm_delete(Database *db, Datum key) {
    if (db->mode == READER) return fail(READER_CANT_DELETE, -1);
    Item **link = find(db, key);
    if (!*link) return fail(ITEM_NOT_FOUND, -1);
    drop(link);
    return 0;
}

int gdbm_close(Database *db) {
    ftruncate(db->file, lseek(db->file, 0, SEEK_SET));
    for (; db->items; drop(&db->items)) put(db->file, db->items->key), put(db->file, db->items->value);
    close(db->file);
    free(db);
    return 0;
}
