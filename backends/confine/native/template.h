/* The mounts that all sandboxes of one caller have in common: the system directories and
 * /dev. They are made once, on a tmpfs that is parked in the host's tree; each sandbox gets a copy with its mount
 * namespace, and moves them into its own root. Nothing in that tmpfs changes afterwards. Runs as the caller, with the
 * capabilities of namespaces.h switched on. */
#pragma once

#include <sys/types.h>

#include "protocol/base/error.h"
#include "protocol/base/strv.h"

/* A directory that every host has, and that no plan needs, since a sandbox has a devpts of its own. */
#define TEMPLATE_PATH "/dev/pts"
/* In it: */
#define TEMPLATE_SYSTEM "system"   /* the mounts, each at its own path */
#define TEMPLATE_SCRATCH "scratch" /* empty, for a sandbox to mount its own tmpfs on */

struct root_template {
    dev_t device;
    struct strv mounts; /* absolute paths */
};

int template_build(struct root_template *base, struct error *err);
/* Mounts something empty, read-only and unreadable on `target_fd`. */
int template_cover(const struct root_template *base, int target_fd);
