/* What the probe tries. Each changes the process for good, so each runs in a trial of its own. */
#pragma once

#include "protocol/base/error.h"

/* Subdirectories that the caller makes in the scratch directory of experiment_overlay(). */
#define OVERLAY_PARTS \
    { \
        "lower", "upper", "work", "merged" \
    }

int experiment_namespaces(const char *unused, struct error *err);
int experiment_user_namespaces(const char *unused, struct error *err);
int experiment_overlay(const char *scratch, struct error *err);
int experiment_tmpfs_xattrs(const char *mount_point, struct error *err);
int experiment_seccomp(const char *unused, struct error *err);
int experiment_landlock(const char *unused, struct error *err);
int experiment_bwrap(const char *program, struct error *err);
int experiment_bwrap_overlay(const char *program, struct error *err);
