/* The dialogue of `sbxctl review`. It changes nothing: it ends with what the user decided. */
#pragma once

#include "client/sbxctl/cli.h"
#include "client/sbxctl/review/choices.h"

enum decision {
    DECISION_NONE,
    DECISION_KEEP,
    DECISION_RELOAD,
    DECISION_APPLY_ALL,
    DECISION_APPLY_SELECTION,
    DECISION_DISCARD,
};

/* Takes over the terminal until it returns. */
enum decision chooser_run(struct cli *cli, struct choices *choices);
