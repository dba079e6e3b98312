/* Starts a program that outlives its caller and is not its child, yet tells the caller if it ends early. */
#pragma once

/* Returns a descriptor from which the program's wait status, an int, can be read if it ends; closing it ends the
 * watch. The program gets a session of its own, `/` as its directory, and no descriptor but `log_fd` for its output. */
int spawn_detached(char *const argv[], char *const env[], int log_fd);
