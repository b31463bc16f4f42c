// The original of the example on state: a small runner game, built as a 32-bit DLL.
//   i686-w64-mingw32-g++ -O2 -shared -s -fno-rtti -fno-exceptions game.cpp -o game.dll
#include <windows.h>

#define EXPORT __declspec(dllexport)

struct Obstacle {
    float x;
    int width;
    Obstacle *next;
};

EXPORT int high_score;

extern "C" EXPORT __attribute__((noipa)) void play_sound(const char *name, int volume) {
    Beep(name[0] * 10, volume);
}

class Runner {
public:
    virtual void onScore(int points) = 0;
    virtual bool onHit(Obstacle *obstacle) = 0;
    EXPORT Obstacle *update(int pace);

private:
    float speed;
    int score;
    DWORD lastBlink;
    Obstacle *obstacles;
};

Obstacle *Runner::update(int pace) {
    if (speed < 13.0f) speed += 0.001f;
    DWORD now = GetTickCount();
    if (now - lastBlink > 750) {
        lastBlink = now;
        play_sound("blink", pace);
    }
    for (Obstacle *it = obstacles; it; it = it->next) {
        it->x -= speed;
        if (it->x < -40.0f) {
            it->x = 600.0f;
            score += it->width;
            onScore(score);
        } else if (it->x < 50.0f && onHit(it)) {
            return it;
        }
    }
    if (score > high_score) high_score = score;
    return nullptr;
}
