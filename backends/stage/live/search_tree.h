/* tsearch(3), whose header also defines a `struct entry` that is not ours. */
#pragma once

#define entry hsearch_entry
#include <search.h>

#undef entry
