#include "backends/masks/dependencies.h"

#include <stddef.h>

/* clang-format off */
const char *const dependency_directories[] = {
    /* JavaScript. A scope is no package, and neither is a tool's cache. */
    "**/node_modules/[!.@]*", "**/node_modules/@*/*", "**/bower_components/[!.]*",
    /* Python, with the tests of an interpreter that was installed into the project. */
    "**/site-packages/[!.]*", "**/dist-packages/[!.]*", "**/__pypackages__/*/lib/*", "**/lib/python3*/test",
    /* Ruby, Go, Rust, Swift and CMake. */
    "**/ruby/*/gems/*", "**/ruby/*/bundler/gems/*", "**/pkg/mod/**/*@v[0-9]*", "**/.cargo/registry/src/*/*",
    "**/.build/checkouts/*", "**/_deps/*-src",
    /* People keep files of their own under this name too, so only a package's tests and samples count. */
    "**/vendor/*/**/[tT]est", "**/vendor/*/**/[tT]ests", "**/vendor/*/**/testdata", "**/vendor/*/**/[fF]ixtures",
    "**/vendor/*/**/example", "**/vendor/*/**/examples", NULL,
};
/* clang-format on */
