/* Which control sequences a command may send to the user's terminal: those that draw, that set how keys and the mouse
 * are reported, or that ask a question whose answer holds only numbers and the terminal's own words. Pure.
 *
 * Each `body` is what lies between the introducer and the end, and has no control character. */
#pragma once

#include <stdbool.h>

/* After ESC: intermediate bytes and the final one. */
bool escape_is_allowed(const char *body);
/* After CSI: parameters, intermediate bytes and the final one. */
bool control_is_allowed(const char *body);
/* `introducer` is the byte after ESC, such as ']' for OSC. */
bool string_is_allowed(char introducer, const char *body);
