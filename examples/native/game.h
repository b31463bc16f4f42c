/* What was learnt of game.dll. The check reads it, and the rebuild includes it. */
#include <stdbool.h>
#include <stdint.h>

struct Runner;

struct Obstacle {
    float x;
    int32_t width;
    struct Obstacle *_Nullable next;
};

struct Methods {
    void (__thiscall *onScore)(struct Runner *self, int32_t points);
    bool (__thiscall *onHit)(struct Runner *self, struct Obstacle *obstacle);
};

struct Runner {
    const struct Methods *methods;
    float speed;
    int32_t score;
    uint32_t lastBlink;
    struct Obstacle *_Nullable obstacles;
};

extern int32_t high_score;

uint32_t __stdcall GetTickCount(void);
void play_sound(const char *name, int32_t volume);
