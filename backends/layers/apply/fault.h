/* Test builds can fail, or kill the worker, at the Nth step of an apply or an undo. Elsewhere these do nothing. */
#pragma once

/* Starts counting on this thread. The hooks APPLY_FAIL_AT and APPLY_KILL_AT hold N, or the path of a file that does. */
void fault_arm(void);
void fault_disarm(void);
/* 0, or -ENOSPC. */
int fault_step(void);
