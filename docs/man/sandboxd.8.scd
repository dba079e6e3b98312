sandboxd(8)

# NAME

sandboxd - run commands in a confined copy-on-write layer

# SYNOPSIS

*sandboxd* [*--socket* _PATH_] [*--socket-mode* _OCTAL_] [*--state-dir* _DIR_]
\[*--config* _FILE_] [*--idle-exit* _DURATION_]

# DESCRIPTION

*sandboxd* runs commands for its clients over a project directory, the _source_.
A command's writes collect in a layer, and reach the source only when its owner
applies them. Clients speak JSON-RPC 2.0 on a Unix socket; *sbxctl*(1) is one.

Started by root, it serves every user who can open the socket, each with that
user's own rights: it hands each connection to a *sandboxd-server* that runs as
that user and has a database of its own. Started by anyone else, it serves that
user alone, through user namespaces. It stays in the foreground and logs to standard error, one
line for each run.

# OPTIONS

*--socket* _PATH_
	Listen here. A socket passed by systemd is used instead.

*--socket-mode* _OCTAL_
	The socket's permissions, which decide who may use root's daemon.

*--state-dir* _DIR_
	Keep the database and the layers here. It is made if it is missing.

*--config* _FILE_
	Read this *sandboxd.conf*(5). The default file may be missing; this one may
	not.

*--idle-exit* _DURATION_
	Exit after this long with no client and no run, such as *10m*.

*--help*, *--version*
	Print that and exit.

# SIGNALS

*SIGHUP*
	Read the configuration again. If it has a mistake, the log names the line
	and the old configuration stays in force.

*SIGTERM*, *SIGINT*
	Refuse new runs, let live ones go on for *stop_drain*, end them, and exit.
	A second signal ends them at once.

After *SIGKILL* or a crash every run ends and reads *lost*. Pending changes are
kept, and the next start finishes or rolls back an interrupted apply.

# FILES

For root:

_/run/sandboxd/sandboxd.sock_++
_/var/lib/sandboxd_++
_/etc/sandboxd/sandboxd.conf_

For other users:

_$XDG_RUNTIME_DIR/sandboxd/sandboxd.sock_++
_$XDG_STATE_HOME/sandboxd_++
_$XDG_CONFIG_HOME/sandboxd/sandboxd.conf_

# SYSTEMD

*sandboxd.socket* is open to the group *sandboxd*. *sandboxd.service* has a
delegated cgroup, beneath which each run gets its memory and process limits.
User units of the same names run a daemon for one user.

Commands inherit the service's hardening, so these settings must stay off:

*RestrictNamespaces=*, *PrivateUsers=*, *SystemCallFilter=~@mount*
	Sandboxes are made of namespaces and mounts.

*RestrictSUIDSGID=*
	It disables *openat2*(2), through which every user's path is opened.

*ProtectHome=*, *ProtectSystem=strict*, *PrivateTmp=*
	They hide sources or make them read-only.

*ProtectControlGroups=*
	It makes the delegated cgroup read-only.

*ProtectKernelTunables=*, *ProtectKernelLogs=*, *ProtectProc=*
	They cover parts of _/proc_, after which bubblewrap and podman cannot mount
	a new one.

*ProtectHostname=*
	Each sandbox names its own UTS namespace.

*NoNewPrivileges=*
	Rootless podman needs *newuidmap*(1). Confined commands get the flag anyway.

*MemoryDenyWriteExecute=*, *LockPersonality=*
	They break JIT compilers and debuggers.

*PrivateNetwork=*, *IPAddressDeny=*
	They also cut off policies that allow the network.

# EXIT STATUS

0 after a stop or an idle exit, 1 when it cannot start, 2 for a mistake in the
options, and 75 when another daemon holds the state directory.

# SEE ALSO

*sbxctl*(1), *sandboxd.conf*(5), _/usr/share/doc/sandboxd/operations.md_
