// Part of xmessage, on Xlib alone: a line of text, and the square buttons yes and no.
#include <X11/Xlib.h>
#include <X11/keysym.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static struct { const char *label; int status, x, border; Window window; } buttons[] = {{"yes", 10, 4, 2}, {"no", 11, 38, 1}};

static void choose(int index) {
    puts(buttons[index].label);
    exit(buttons[index].status);
}

int main(int argc, char **argv) {
    Display *display = XOpenDisplay(NULL);
    const char *text = argv[argc - 1];
    int length = strlen(text), white = 0xffffff, lit = -1;
    Window top = XCreateSimpleWindow(display, DefaultRootWindow(display), 0, 0, length * 6 + 16, 54, 1, 0, white);
    Window box = XCreateSimpleWindow(display, top, 4, 4, length * 6 + 6, 18, 1, 0, white);
    GC ink = XCreateGC(display, top, GCFont, &(XGCValues){.font = XLoadFont(display, "fixed")});
    for (int index = 0; index < 2; index++) {
        int width = strlen(buttons[index].label) * 6 + 8;
        buttons[index].window =
            XCreateSimpleWindow(display, top, buttons[index].x, 29, width, 17, buttons[index].border, 0, white);
        XSelectInput(display, buttons[index].window, EnterWindowMask | LeaveWindowMask | ButtonPressMask);
    }
    XStoreName(display, top, "xmessage");
    XSelectInput(display, top, ExposureMask | KeyPressMask);
    XMapSubwindows(display, top), XMapWindow(display, top);
    for (XEvent event; !XNextEvent(display, &event);) {
        int which = event.xany.window == buttons[1].window;
        if (event.type == KeyPress && XLookupKeysym(&event.xkey, 0) == XK_Return) choose(0);
        if (event.type == ButtonPress && event.xbutton.button == Button1) choose(which);
        if (event.type == EnterNotify) lit = which;
        if (event.type == LeaveNotify) lit = -1;
        XDrawString(display, box, ink, 2, 13, text, length);
        for (int index = 0; index < 2; index++) {
            int letters = strlen(buttons[index].label);
            XClearWindow(display, buttons[index].window);
            XDrawString(display, buttons[index].window, ink, 4, 13, buttons[index].label, letters);
            if (lit == index) XDrawRectangle(display, buttons[index].window, ink, 0, 0, letters * 6 + 7, 16);
        }
    }
}
