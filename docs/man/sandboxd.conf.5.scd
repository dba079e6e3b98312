sandboxd.conf(5)

# NAME

sandboxd.conf - settings of sandboxd

# SYNOPSIS

_/etc/sandboxd/sandboxd.conf_++
_$XDG_CONFIG_HOME/sandboxd/sandboxd.conf_

# SYNTAX

An INI file of *[section]* and *key = value* lines, in UTF-8. A byte order mark
and CRLF line endings are fine. A comment begins with *#* or *;* at the start of
a line or after a blank. A line may have 4,096 bytes and the file 1 MiB.

An unknown section or key, a bad value, or a key set twice is a mistake, and the
message names its line. At start-up a mistake stops the daemon; on *SIGHUP* it
leaves the old settings in force.

_duration_
	*250ms*, *30s*, *10m*, *2h*, *7d*, *1m30s*. A bare number counts seconds.

_size_
	*4096*, *64K*, *512M*, *1.5GiB*. Every unit is a power of 1024.

_flag_
	*yes*, *true*, *on*, *1*, or *no*, *false*, *off*, *0*.

_list_
	Items separated by commas or blanks. Quotes keep an item together. Repeating
	the key adds to the list.

# SECTION [daemon]

*source_roots* = _list_
	Absolute directories beneath which sources must lie. Symbolic links are
	resolved when the file is read. Default: anywhere.

*backends* = _list_
	Those that callers may use, of *native*, *bwrap*, *landlock*, *container*
	and *host*. Default: all. *host* confines nothing.

*escalation* = _flag_
	Whether a caller may ask for a command to run unconfined, as that caller,
	once approved. Default: yes.

*approval_timeout* = _duration_
	How long such a request waits. Default: 10m.

*shell_idle* = _duration_
	How long an unused persistent shell lives. Default: 1h.

*mount_idle* = _duration_
	How long a workspace in which nothing runs stays mounted. Default: 5m.

*stop_drain* = _duration_
	How long live runs may go on after *SIGTERM*. Default: 5s. Keep it below
	the unit's *TimeoutStopSec=*, which is 90s.

*total_runs* = _number_
	Live runs of all users together. Default: 1024.

*disk_reserve* = _size_ | *auto*
	Free space that runs may not use on the state directory's file system.
	Default: *auto*, a twentieth of the file system but at most 256M.

# SECTION [quota]

Each applies to each uid.

*connections* = _number_
	Open connections. Default: 512.

*runs* = _number_
	Live runs, shells included. Further requests queue. Default: 256.

*queued_runs* = _number_
	Requests in that queue. Further ones get *busy*. Default: 1024.

*queue_wait* = _duration_
	How long a request waits there before it gets *busy*. Default: 1m.

*buffered* = _size_
	Requests, replies and output held in the daemon's memory. At least 1M.
	Default: 256M.

*workspaces* = _number_
	Default: 10000.

*disk* = _size_
	Layers and undo data. Default: 0, which is no quota.

# SECTION [retention]

*runs* = _duration_
	How long the record of an ended run is kept. Default: 30d.

*runs_count* = _number_, *runs_size* = _size_
	How many records, and how much of their output and change sets, are kept for
	each uid. The oldest go first. Defaults: 100000 and 1G.

*undo* = _duration_
	How long an apply can be undone, and an undo be taken back. Default: 7d.

*empty_workspaces* = _duration_
	How long an unused workspace with no changes is kept. Default: 7d.

*pending_workspaces* = _duration_
	How long an unused workspace *with* pending changes is kept. Setting this
	lets the daemon delete users' unapplied work. Default: 0, for ever.

# SECTION [ceiling]

Bounds that no caller's policy can loosen. The keys are those of a policy,
joined by dots. A policy that asks for more is refused with *policy_denied*;
what it leaves unsaid is tightened to the ceiling. A key that is left out sets
no bound, unless *preset* is given.

*preset* = *none* | *agent* | *supply-chain* | *strict*
	The weakest preset allowed, in that order. The preset's own values become
	the bounds for every key that is left out.

*require.filesystem*, *require.process*, *require.network*, *require.environment*, *require.resources*
	The least that a policy demands: *off*, *preferred* or *required*.

*network.mode* = *none* | *allowlist* | *host*
	The widest mode allowed.

*filesystem.read*, *filesystem.write*, *unmask*, *network.allow*, *network.publish*, *env.allow* = _list_
	The most that a policy may grant. An empty list allows nothing.

*filesystem.devices* = _list_
	The devices, and directories of devices, that a policy may grant. If it is
	left out while *filesystem.read* or *filesystem.write* is given, none.

*process.nested*, *process.ssh_agent* = *yes* | *no*
	Whether a policy may let commands build sandboxes, and use the caller's ssh
	agent. If *process.ssh_agent* is left out while *filesystem.read* or
	*filesystem.write* is given, it is *no*.

*commands.allow* = _list_
	The only programs that a command line may name.

*filesystem.hide*, *filesystem.protect*, *filesystem.sensitive*, *commands.deny* = _list_
	Added to every policy.

*masks.hide*, *masks.empty*, *masks.placeholder*, *masks.readonly* = _list_
	Globs masked in every source, which no policy can unmask.

*filesystem.home* = *empty* | *tools* | *overlay*
	The most of the home that a policy may show, in that order.

*commands.node_permissions* = *yes*
	Forced on every policy.

*limits.memory_bytes*, *limits.layer_bytes* = _size_, *limits.processes* = _number_, *limits.cpu_ms* = _duration_
	The highest limit, and the limit of a policy that sets none. In
	*limits.cpu_ms* a bare number counts milliseconds.

*container.image* = _name_
	The only image allowed.

# EXAMPLE

```
[daemon]
source_roots = /home, "/srv/team projects"
backends = native
escalation = no

[quota]
runs = 16
disk = 50G

[ceiling]
preset = agent
network.mode = allowlist
network.allow = *.example.com
limits.memory_bytes = 8G
```

# SEE ALSO

*sandboxd*(8), *sbxctl*(1), _/usr/share/doc/sandboxd/policy.md_
