/* The versions of a host's file that commands have opened. The host may overwrite one at any time, so its text is kept
 * when it is opened. They are what doubt.h needs to judge a later write. All under the keeper's `events_lock`. Runs as
 * the caller. */
#pragma once

#include "backends/stage/live/notes.h"

/* Looks at up to `most` of the files that were opened, the latest first. Returns how many it did. */
size_t versions_look_at_opened(struct notes *notes, size_t most);

void versions_note_read(const struct notes *notes, struct note *note);
/* At the first event of a change on the host. */
void versions_note_host_change(struct notes *notes, struct note *note);
/* The workspace shows the host's `present` version now, or has merged it in. */
void versions_note_shown(struct notes *notes, const char *path, const struct node *present);
/* The workspace's own work, which was made from `base`, has given way to something else. `text` may be NULL. */
void versions_note_rebased(struct notes *notes, const char *path, const struct node *base, const struct buffer *text);
/* The host's file is now what the workspace had, so the version before it is nothing that an edit could revert to. */
void versions_note_applied(struct notes *notes, const char *path);

/* With `drops_text`, also makes room by dropping the text of what the host still has. */
void versions_forget(struct notes *notes, struct note *note, int64_t oldest_us, bool drops_text);

/* What a keeper knows of the writers of one scan. */
struct writers {
    int64_t began_us;      /* none of their commands began earlier */
    bool may_be_unnoticed; /* events have been lost since then */
};

/* Whether the host has changed the path lately, so that its writers matter. */
bool versions_have_bearing(const struct notes *notes, const char *path);
void versions_describe(struct notes *notes, const char *path, const struct writers *writers, struct exposure *ret);
