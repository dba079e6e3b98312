/* The dialogue of `sbxctl review`. It changes nothing: it ends with what the user decided. */
#pragma once

#include "client/sbxctl/review/choices.h"
#include "client/sbxctl/target.h"

enum decision {
    DECISION_NONE,
    DECISION_KEEP,
    DECISION_RELOAD,
    DECISION_APPLY_ALL,
    DECISION_APPLY_SELECTION,
    DECISION_DISCARD,
};

/* Takes over the terminal until it returns. Returns a decision, or a negative errno. */
int chooser_run(struct cli *cli, const struct target *target, struct choices *choices);
