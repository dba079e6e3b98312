sbxctl(1)

# NAME

sbxctl - run commands in a confined copy-on-write layer, then keep or drop their changes

# SYNOPSIS

*sbxctl* [*--socket* _PATH_] [*--json*] _VERB_ [_OPTIONS_] [_ARGUMENTS_]

# DESCRIPTION

*sbxctl* is the command-line client of *sandboxd*(8). A command that it runs
sees the project at its usual path, but what it writes goes to a _workspace_.
The project, called the _source_, changes only when those changes are applied.

```
sbxctl run -- make
sbxctl diff
sbxctl apply
```

The source is the directory given with *-C*, else the enclosing git work tree,
else the current directory. Verbs act on its workspace named _default_ unless
*-w* gives another name or an id.

# COMMON OPTIONS

These may come before or after the verb.

*--socket* _PATH_
	The daemon's socket. See *FINDING THE DAEMON*.

*--json*
	Print the daemon's result, or its error, as one line of JSON.

*--color* _auto_|_always_|_never_
	With _auto_, colour is used on a terminal unless *NO_COLOR* is set.

*-C*, *--directory* _DIR_
	Use _DIR_ as the source, and act as if started there.

*-w*, *--workspace* _NAME_|_ID_
	The workspace. *run* and *shell* make one whose name is new.

*--no-pager*
	Have *diff* and *history* write to the terminal without a pager.

*-h*, *--help*; *-V*, *--version*
	Show the help of sbxctl or of the verb; show the version.

# RUNNING

*run* [_OPTIONS_] *--* _ARGV_...++
*run* [_OPTIONS_] *-c*, *--command* _SCRIPT_
	Run a command, or a string through bash. Output is streamed, standard
	input and signals are forwarded, and a summary of the changes follows on
	standard error. Three Ctrl-C in a row end a command that ignores them.

*shell* [_OPTIONS_]
	Run an interactive shell on a terminal of the sandbox's own.

Both take:

*--new*
	Use a fresh workspace. It goes away if the command changes nothing.

*--apply*, *--discard*
	Apply the changes if the command exits 0, or drop them. Without *-w* the
	command gets a fresh workspace.

*--allow-sensitive*
	With *--apply*, include sensitive changes.

*--policy* _PRESET_|_FILE_
	_agent_, _supply-chain_, _strict_, _none_, or a JSON file. The workspace
	keeps it for later runs.

*--require* _DIMENSION_=_LEVEL_
	Demand _required_, _preferred_ or _off_ for _filesystem_, _process_,
	_network_, _environment_ or _resources_.

*--mode* _MODE_
	_auto_, _overlay_, _tmpfs_, _copy_, _worktree_ or _direct_.

*--backend* _BACKEND_
	_auto_, _native_, _bwrap_, _landlock_, _container_ or _host_.

*--branch* _BRANCH_, *--image* _IMAGE_
	The branch for mode _worktree_; the image for backend _container_.

*--shared-processes*
	Let the workspace's runs and shells see and signal each other's processes,
	and let what a run leaves in the background live on. The workspace keeps
	it for later runs. It needs backend _native_ or _host_.

*-e*, *--env* _NAME_[=_VALUE_]
	Set a variable, or pass on one that the policy would filter out.

*--allow-net* _HOST_
	Let this run reach _HOST_, _\*.HOST_ or _HOST:PORT_.

*--timeout* _DURATION_
	Such as _30s_ or _5m_; _0_ is none. The default is ten minutes, and none on
	a terminal.

*--trace*
	Name the masked and hidden paths that the command looks for. Calls on paths
	are slower.

*-q*, *--quiet*
	Print no summary.

*run* also takes:

*-t*, *--tty*
	Give the command a terminal.

*-d*, *--detach*
	Print the run's id and leave it running.

*-n*, *--no-stdin*
	Leave standard input unread.

*--escalate* _REASON_
	Wait for *approve*, then run once, unconfined, in the source itself.

# GRANTS

*run*, *shell*, *new* and *mcp* take these. Like *--require*, each amends the
policy, and the workspace keeps the result. Those with a value may be repeated.
A _PATH_ may be relative or begin with _~_. A denial names the one that it needs.

*--read* _PATH_
	Show a path of the host, read-only.

*--write* _PATH_
	Let commands write straight to a path of the host. Such writes are not staged
	and cannot be undone.

*--publish* _PORT_
	Forward a port of the host's loopback to the same port inside.

*--device* _PATH_
	Let commands use a device beneath _/dev_.

*--nested*
	Let commands build sandboxes of their own.

*--ssh-agent*
	Let commands use your ssh agent. They can sign with its keys, not read them.

*--unmask* _GLOB_
	Show the masked files that match. The glob is read at the top of the source.

*--unprotect* _GLOB_
	Take this entry out of _filesystem.protect_.

*--allow-command* _PROGRAM_, *--any-command*
	Take the entries that match _PROGRAM_ out of _commands.deny_, and add it to
	_commands.allow_ unless that is empty; empty both lists.

*--limit* _NAME_=_VALUE_
	Set _memory_bytes_ or _layer_bytes_ to a size such as _2G_, or _processes_ or
	_cpu_ms_ to a number. _none_ leaves only the administrator's limit.

# PENDING CHANGES

A _GLOB_ follows gitignore rules, as if written in the current directory. A
_PATH_ may be a glob too. One that matches no change, and is no file of the
host, is an error. *diff*, *apply*, *discard* and *export* take *-x*,
*--exclude* _GLOB_. *status*, *diff*, *apply* and *export* take *--no-ignored*,
which leaves out what git ignores on the host.

*status* [*-a*, *--all*] [_PATH_...]
	List the branches, tags and stashes that were created, advanced, rewritten
	or deleted, with their commits, and then the changes, conflicts and sensitive
	ones first. Large directories, ignored files and _.git_ are folded unless
	*--all* or a _PATH_ asks for them. Before them come the live processes: 20,
	or with *--all* up to 200.

*diff* [*--run* _RUN_|_STEP_ | *--from* _POINT_ [*--to* _POINT_]] [*--stat* | *--tool* _COMMAND_ | *--max-lines* _N_] [_PATH_...]
	Print a patch of what is pending, of what one run or step did, or of what lies
	between two points (see *HISTORY*). Into a pipe or a file it is exact and
	*git-apply*(1) takes it; on a terminal it is coloured, escaped and paged, and
	ignored files are only counted unless a _PATH_ is given. *--stat* counts the
	lines of each file. *--tool* has the shell run _COMMAND_ with two scratch
	directories, the older and the newer, which are removed when it ends.

*review*
	Walk through the changes on a terminal and choose which files and hunks to
	apply. The keys are shown on the screen.

*apply* [*-n*, *--dry-run*] [*--allow-sensitive*] [*--accept-unsynced*] [*-f*, *--force*] [*--revision* _REVISION_] [_GLOB_...]
	Write the changes to the source, all of the selection or none of it.
	*--accept-unsynced* applies changes that a power cut may have cut short.
	*--force* takes the workspace's side in a conflict. With *--revision*, as
	*status --json* gives it, refuse if the changes are no longer the same.

*apply* *-p*, *--patch* [_OPTIONS_] [_GLOB_...]
	Ask about each hunk, and read the answers from standard input: _y_ applies it,
	_n_ leaves it pending, _a_ and _d_ do so for the rest of the file too, and _q_
	ends the questions.

*apply* *-b*, *--branch* _NAME_ [*-m*, *--message* _MESSAGE_] [_OPTIONS_] [_GLOB_...]
	Put the workspace's commits, and then its uncommitted work as one commit with
	_MESSAGE_, on a new branch. The host's HEAD, index and files stay as they are.

*resolve* *--take* _host_|_workspace_|_markers_ _PATH_...
	Settle conflicts inside the workspace: drop its change, have that replace the
	host's at the next apply, or put both versions in its file between markers.
	A directory or a glob selects among the conflicts.

*discard* [*-f*, *--force*] [*--revision* _REVISION_] [_GLOB_...]
	Drop the changes. With no globs, remove the workspace too, which is refused
	while it has live processes. *--force* does *stop* first. *--revision* is as
	for *apply*.

*undo* [*-f*, *--force*]
	Revert the last apply to the source, or with *-w* that workspace's last.

*redo* [*-f*, *--force*]
	Take back the last undo in the source, or with *-w* that workspace's last.

# HISTORY

A _STEP_, such as _s12_, is a run, a file call, a burst of writes in a long run,
or an operation such as a revert. A _POINT_ is a checkpoint, or the state after
a step or a run; for *diff* also another workspace of the source. _last_ is the
newest run. None of these verbs touches the source.

*history* [*-n*, *--limit* _N_] [_PATH_]
	List the steps, newest first, or those that changed _PATH_.

*revert* [*-f*, *--force*] _STEP_|_RUN_
	Take back one, and keep the later ones. It is a conflict if they changed the
	same lines. If a file is needed that the history has not kept, it is named and
	nothing is done; *--force* leaves such files and does the rest.

*checkpoint* [_NAME_]
	Give the present state a name.

*rollback* [*-f*, *--force*] _POINT_
	Return to a point. *--force* is as for *revert*.

# WORKSPACES

*new* [_NAME_]
	Make a workspace and print its id. It takes the policy, mode and backend
	options of *run*, *--shared-processes*, and *--timeout* for a copy.

*stop*
	End every process of the workspace: SIGTERM, and SIGKILL two seconds later.
	Files and pending changes stay.

*ls*
	List your workspaces; with *-C*, those of one source.

*fork* [*--from*, *--checkpoint* _POINT_] [*--keep-home*] [_NAME_]
	Copy the workspace, as it is or as it was at _POINT_, and print the copy's id.
	*--keep-home* copies its home, _/tmp_ and _/var/tmp_ too.

*export* _DIR_ [_GLOB_...]
	Write the changed files to _DIR_.

*gc* [*-a*, *--all*]
	Remove expired runs, undo data and empty workspaces; with *--all*, whatever
	their age. Pending changes stay.

# RUNS AND APPROVALS

*log* [*-n*, *--limit* _N_] [*--status* _STATUS_] [*--verify*]
	List your runs, newest first, or check the hash chain of their audits.

*show* [*-f*, *--follow*] [*-o*, *--output*] [*--evidence*] _RUN_
	Show a run's result, audit, changes and output; follow its output; print
	only its output; add the facts behind the audit.

*why* [*-e*, *--env* _NAME_[=_VALUE_]] [*--timeout* _DURATION_] [_RUN_]
	Name what the sandbox kept from _RUN_, or from the newest run of the source or
	of *-w*, with the options that would allow it. It replays the command on a copy
	of the workspace as it was before the run, with no network, no input and no
	grant that reaches the host, and throws the copy away. Variables are not
	stored, so give *-e* again. In mode _direct_ and with backend _host_ it refuses;
	use *run --trace*.

*kill* [*-s*, *--signal* _SIGNAL_] _RUN_
	End a run and all its processes, or only send it a signal.

*approve* [*-y*, *--yes*] [_ID_], *deny* _ID_
	Decide on a command that asks to run unconfined. *approve* shows the exact
	command, directory and reason, and on a terminal asks. Without a terminal
	it approves _ID_ as given, and with no _ID_ only lists the requests.

# POLICY AND HOST

*policy show* [*--user*]
	Print the workspace's full policy, or the one given with *--policy*, and where
	it comes from. *--user* prints your default.

*policy check* [*--write*] _PATH_
	Tell whether a command may read, or write, _PATH_. Exits with 1 if not.

*policy masks* [*--dockerignore*]
	List the masked files, or print them as lines for _.dockerignore_.

*policy set* [*--user*] _PRESET_|_FILE_
	Store the project's policy, or with *--user* that of all your projects that
	have none. It holds wherever no policy is named, and outlives *discard*. The
	project's also goes to its workspace _default_ at once. With *-w*, change only
	that workspace.

	Hosts, published ports and the limit on its size change at once for the
	workspace's live processes. Those that the policy tightens in another way are
	ended, and listed.

*policy unset* [*--user*]
	Remove what *set* has stored. The workspace _default_ follows the default
	policy again, unless *--user* is given. With *-w*, only that workspace does.

*doctor* [*--image* _IMAGE_]
	Try each backend and mode on a scratch source, and say what is missing and
	how to fix it.

*mcp*
	Serve the workspace to a model over MCP on standard input and output. It
	takes the grants, and the policy, mode, backend, *--shared-processes*, *--env* and
	*--allow-net* options of *run*.

# FINDING THE DAEMON

*sbxctl* uses the socket named by *--socket* or *SANDBOXD_SOCKET*, and never
starts a daemon for it. Otherwise it uses the system service if it may, and
else the user's own daemon, which it starts on demand and which exits when idle.

# EXIT STATUS

*run* and *shell* exit with the command's status, or with:

|[ *124*
:< The command timed out.
|  *125*
:  sbxctl or the sandbox failed, or *--apply* could not apply.
|  *126*
:  The policy refused the command, or it is not executable.
|  *127*
:  The command was not found.
|  *128+N*
:  Signal N ended the command.

The other verbs exit with *0*, *1* after a failure, *2* after a mistake in the
arguments, or *3* after a conflict.

# ENVIRONMENT

*SANDBOXD_SOCKET*
	The default for *--socket*.

*SANDBOXD_IDLE_EXIT*
	How long a daemon that is started on demand stays when idle; _10m_ if unset.

*NO_COLOR*
	Turns colour off.

*GIT_PAGER*, *PAGER*, *LESS*
	The pager is *GIT_PAGER*, else _core.pager_ in the global or the system's git
	configuration, else *PAGER*, else *less*(1). A repository's configuration is
	never read. *LESS* is _FRX_ if unset.

*TMPDIR*
	Where *diff --tool* and *doctor* make their scratch directories.

# FILES

_/run/sandboxd/sandboxd.sock_
	The system service's socket.

_$XDG_RUNTIME_DIR/sandboxd/sandboxd.sock_
	The socket of the user's daemon.

_$XDG_STATE_HOME/sandboxd/_
	Its workspaces and runs, and its log, _sandboxd.log_.

_$XDG_CONFIG_HOME/sandboxd/sandboxd.conf_
	Its configuration.

# SEE ALSO

*sandboxd*(8), *sandboxd.conf*(5), *gitignore*(5)
