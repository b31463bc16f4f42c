/* Turns a case's bytes into a session with a gdbm database. Few keys, so that the calls meet. */
#include <gdbm.h>
#include <reprove.h>
#include <stdlib.h>
#include <unistd.h>

static datum take(char *room, uint32_t longest, uint32_t letters) {
    datum it = {room, reprove_take(longest + 1)};
    for (int i = 0; i < it.dsize; i++) room[i] = reprove_take(letters);
    return it;
}

void drive(const uint8_t *data, size_t size) {
    char key_room[2], value_room[8];
    GDBM_FILE db = gdbm_open("db", 512, GDBM_NEWDB | GDBM_NOLOCK | GDBM_NOMMAP, 0600, NULL);
    while (db && reprove_left()) {
        uint32_t call = reprove_take(8);
        datum key = take(key_room, sizeof key_room, 3);
        if (call < 3) {
            int flag = call ? GDBM_REPLACE : GDBM_INSERT;
            int stored = gdbm_store(db, key, take(value_room, sizeof value_room, 256), flag);
            reprove_report("store(%d): %d, error %d", flag, stored, stored ? gdbm_errno : 0);
        } else if (call < 6) {
            datum value = gdbm_fetch(db, key);
            reprove_report_bytes("fetch", value.dptr, value.dsize);
            if (!value.dptr) reprove_report("error %d", gdbm_errno);
            free(value.dptr);
        } else if (call == 6) {
            int deleted = gdbm_delete(db, key);
            reprove_report("delete: %d, error %d", deleted, deleted ? gdbm_errno : 0);
        } else {
            int mode = key.dsize ? GDBM_WRITER : GDBM_READER;
            gdbm_close(db);
            db = gdbm_open("db", 0, mode | GDBM_NOLOCK | GDBM_NOMMAP, 0, NULL);
            reprove_report("reopen(%d): %s", mode, db ? "done" : "failed");
        }
    }
    if (db) gdbm_close(db);
    /* A rebuild need not lay its file out as gdbm does. A file that is left is compared. */
    unlink("db");
}
