/* Key presses from a terminal in raw mode. */
#pragma once

#include <stdbool.h>

#define KEY_CONTROL(letter) ((letter)&0x1f)

/* Beyond these, a key is its byte. */
enum {
    KEY_ENTER = '\r',
    KEY_ESCAPE = 0x1b,
    KEY_BACKSPACE = 0x7f,
    KEY_UP = 0x100,
    KEY_DOWN,
    KEY_LEFT,
    KEY_RIGHT,
    KEY_HOME,
    KEY_END,
    KEY_PAGE_UP,
    KEY_PAGE_DOWN,
    KEY_NONE,   /* an unknown sequence, or a signal came */
    KEY_HANGUP, /* the terminal is gone */
};

/* Waits for a key or a caught signal. */
int key_read(void);
bool key_is_waiting(void);
