/* A rebuild of Runner::update. */
#include "game.h"

struct Obstacle *__thiscall update(struct Runner *self, int32_t pace) {
    if (self->speed < 13) self->speed += 0.001f;
    uint32_t now = GetTickCount();
    if (now - self->lastBlink > 750) {
        self->lastBlink = now;
        play_sound("blink", pace);
    }
    for (struct Obstacle *it = self->obstacles; it; it = it->next) {
        /* The original's x87 compares this before it is rounded to a float. */
        double x = (double)it->x - self->speed;
        it->x = x;
        if (x < -40) {
            it->x = 600;
            self->score = (uint32_t)self->score + it->width;
            self->methods->onScore(self, self->score);
        } else if (x < 50 && self->methods->onHit(self, it)) {
            return it;
        }
    }
    if (self->score > high_score) high_score = self->score;
    return 0;
}
