/* The directories of the host that every policy shows, read-only, and its devices. */
#pragma once

#include <stddef.h>

/* Ends with NULL. */
/* clang-format off */
static const char *const system_directories[] = {
    "/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc", "/opt",
    /* Package managers with a tree of their own. Not all of /nix: its daemon's socket is there. */
    "/nix/store", "/nix/var/nix/profiles", "/run/current-system", "/gnu/store", "/snap", "/home/linuxbrew/.linuxbrew",
    /* What package queries and font lookups read. */
    "/var/lib/dpkg", "/var/lib/rpm", "/var/lib/ca-certificates", "/var/cache/fontconfig", NULL,
};

/* The devices that every command may use. Not /dev/pts, which holds the caller's other terminals. Ends with NULL. */
static const char *const harmless_devices[] = {
    "/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty", NULL,
};
/* clang-format on */
