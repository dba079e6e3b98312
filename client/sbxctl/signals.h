/* Turns signals into events. A caught signal interrupts blocking calls and makes signals_fd() readable. */
#pragma once

#include "client/sbxctl/cli.h"

/* SIGHUP stays ignored under nohup. */
void signals_catch(struct cli *cli, const int *numbers, size_t count);
/* Puts back the default actions. */
void signals_release(void);
int signals_fd(void);
/* The next signal that has come, or 0. */
int signals_take(void);

/* Stops as Ctrl-Z would have, and returns once continued. */
void signals_suspend(void);
/* The same for the whole job, with the rest of its pipeline and any script around it: the shell waits for them all. */
void signals_suspend_job(void);
/* Restores the terminal and ends by the signal's default action. */
_Noreturn void signals_die(int number);
