#include "daemon/gate/options.h"

#include <getopt.h>
#include <stdio.h>

#include "protocol/base/alloc.h"
#include "protocol/base/units.h"

static const char usage[] =
    "Usage: sandboxd [OPTION]...\n"
    "Run commands for clients in confined copy-on-write layers. Stays in the foreground and logs to stderr.\n"
    "\n"
    "  --socket PATH         listen here\n"
    "  --socket-mode OCTAL   the socket's permissions (root: 660; otherwise 600)\n"
    "  --state-dir DIR       keep the database and the layers here\n"
    "  --config FILE         read this configuration; SIGHUP reads it again\n"
    "  --idle-exit DURATION  exit after this long with no client and no run, such as 10m\n"
    "  --help, --version\n"
    "\n"
    "Root serves everyone who can open the socket, and defaults to /run/sandboxd/sandboxd.sock, /var/lib/sandboxd\n"
    "and /etc/sandboxd/sandboxd.conf. Anybody else is served alone, and defaults to the XDG directories.\n";

static int set_path(char **target, const char *option, const char *value, struct error *err)
{
    if (!value[0])
        return error_raise(err, ERROR_INVALID_PARAMS, "%s needs a path", option);
    free(*target);
    *target = xstrdup(value);
    return 0;
}

static int parse_mode(const char *text, mode_t *ret, struct error *err)
{
    char *end = NULL;
    long mode = strtol(text, &end, 8);
    if (end == text || *end || mode < 0 || mode > 0777)
        return error_raise(err, ERROR_INVALID_PARAMS, "--socket-mode takes an octal mode such as 660, not '%s'", text);
    *ret = (mode_t)mode;
    return 0;
}

static int take_option(int option, const char *word, struct options *out, struct error *err)
{
    switch (option) {
    case 's':
        return set_path(&out->socket_path, "--socket", optarg, err);
    case 'm':
        return parse_mode(optarg, &out->socket_mode, err);
    case 'd':
        return set_path(&out->state_dir, "--state-dir", optarg, err);
    case 'c':
        return set_path(&out->config_path, "--config", optarg, err);
    case 'i':
        if (duration_parse_ms(optarg, &out->idle_exit_ms) < 0)
            return error_raise(err, ERROR_INVALID_PARAMS, "--idle-exit takes a duration such as 10m, not '%s'", optarg);
        return 0;
    case 'h':
        fputs(usage, stdout);
        return 1;
    case 'v':
        puts("sandboxd " SANDBOXD_VERSION);
        return 1;
    case ':':
        return error_raise(err, ERROR_INVALID_PARAMS, "%s needs a value", word);
    default:
        return error_raise(err, ERROR_INVALID_PARAMS, "unknown option %s", word);
    }
}

/* `rest` beneath the XDG directory `variable`, else beneath `fallback` in the home; NULL if neither is known. */
static char *user_path(const char *variable, const char *fallback, const char *rest)
{
    const char *base = getenv(variable);
    if (base && base[0] == '/')
        return xasprintf("%s/%s", base, rest);
    const char *home = getenv("HOME");
    return fallback && home && home[0] == '/' ? xasprintf("%s/%s/%s", home, fallback, rest) : NULL;
}

static int fill_defaults(struct options *out, struct error *err)
{
    bool is_root = geteuid() == 0;
    if (!out->state_dir)
        out->state_dir =
            is_root ? xstrdup("/var/lib/sandboxd") : user_path("XDG_STATE_HOME", ".local/state", "sandboxd");
    if (!out->state_dir)
        return error_raise(err, ERROR_INVALID_PARAMS, "HOME is not set, so --state-dir is needed");

    if (!out->socket_path)
        out->socket_path = is_root ? xstrdup("/run/sandboxd/sandboxd.sock")
                                   : user_path("XDG_RUNTIME_DIR", NULL, "sandboxd/sandboxd.sock");
    if (!out->socket_path)
        out->socket_path = xasprintf("%s/sandboxd.sock", out->state_dir);

    out->config_is_optional = !out->config_path;
    if (!out->config_path)
        out->config_path = is_root ? xstrdup("/etc/sandboxd/sandboxd.conf")
                                   : user_path("XDG_CONFIG_HOME", ".config", "sandboxd/sandboxd.conf");
    return 0;
}

int daemon_options_parse(int argc, char **argv, struct options *out, struct error *err)
{
    static const struct option known[] = {
        {"socket", required_argument, NULL, 's'},    {"socket-mode", required_argument, NULL, 'm'},
        {"state-dir", required_argument, NULL, 'd'}, {"config", required_argument, NULL, 'c'},
        {"idle-exit", required_argument, NULL, 'i'}, {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, 'v'},         {0},
    };
    out->socket_mode = geteuid() == 0 ? 0660 : 0600;
    for (;;) {
        const char *word = argv[optind];
        int option = getopt_long(argc, argv, "+:h", known, NULL);
        if (option < 0)
            break;
        int r = take_option(option, word, out, err);
        if (r != 0)
            return r;
    }
    if (optind < argc)
        return error_raise(err, ERROR_INVALID_PARAMS, "unexpected argument '%s'", argv[optind]);
    return fill_defaults(out, err);
}
