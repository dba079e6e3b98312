/* An overlay without privilege takes a file that it has copied up for the lower one for as long as it caches the name,
 * and a new hard link to it for another file. So `ln f g; cp f g` would empty both. This gives the old name anew before
 * the link is made, and then the two agree. Runs as the caller. */
#pragma once

#include "daemon/init/directory_move.h"

/* At every moment the name leads to the file, and descriptors that are open on it stay valid. A file that is locked, or
 * an open database, is left as it is. After a failure the name is as it was, and the link will meet the cause. */
void link_origin_prepare(struct place file);
