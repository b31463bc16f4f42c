// Part of less: moving by lines and pages, and searching, in a file whose lines fit the screen.
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <termios.h>

static char lines[1000][200], pattern[100];
static int count, top, page;

static void show(const char *prompt, int inverse) {
    printf("\033[H\033[2J");
    for (int row = top; row < top + page; row++) {
        const char *rest = row < count ? lines[row] : "\033[1m~\033[m", *found;
        for (; *pattern && (found = strstr(rest, pattern)); rest = found + strlen(pattern))
            printf("%.*s\033[7m%s\033[m", (int)(found - rest), rest, pattern);
        printf("%s\n", rest);
    }
    printf(inverse ? "\033[7m%s\033[m" : "%s", prompt);
    fflush(stdout);
}

static void move(int by) {
    int to = top + by, end = top > count - page ? top : count - page;
    to = to < 0 ? 0 : to > end ? end : to;
    if (to == top) putchar('\a');
    top = to;
}

static int search(int from) {
    for (int row = from; row < count; row++)
        if (strstr(lines[row], pattern)) return top = row, 1;
    show("Pattern not found  (press RETURN)", 1);
    return getchar();
}

int main(int argc, char **argv) {
    struct termios cooked, raw;
    struct winsize size;
    FILE *file = fopen(argv[argc - 1], "r");
    while (count < 1000 && fgets(lines[count], sizeof *lines, file)) strtok(lines[count++], "\n");
    ioctl(1, TIOCGWINSZ, &size), page = size.ws_row - 1;
    tcgetattr(0, &cooked), raw = cooked, raw.c_lflag &= ~(ICANON | ECHO), tcsetattr(0, TCSANOW, &raw);
    printf("\033[?1049h");
    show(argv[argc - 1], 1);
    for (int key; (key = getchar()) != 'q';) {
        if (key == '\033') getchar(), key = getchar() == 'A' ? 'k' : 'j';
        if (key == 'j' || key == 'k') move(key == 'j' ? 1 : -1);
        if (key == ' ' || key == 'b') move(key == ' ' ? page : -page);
        if (key == 'g' || key == 'G') top = key == 'g' ? 0 : count - page;
        if (key == '/' && scanf("%99[^\n]%*c", pattern) == 1) search(top);
        if (key == 'n') search(top + 1);
        show(top + page >= count ? "(END)" : ":", top + page >= count);
    }
    printf("\033[?1049l");
    tcsetattr(0, TCSANOW, &cooked);
}
