#compdef sbxctl
# Verbs and options are read from --help, so they are always those of the installed version.

_sbxctl_ask() {
  $program $globals "$@" 2>/dev/null </dev/null
}

# Offers what the sed script $1 finds in the output of the verb that follows.
_sbxctl_offer() {
  local script=$1
  shift
  compadd -- ${(f)"$(_sbxctl_ask "$@" | sed -n -E $script)"}
}

_sbxctl_workspaces() {
  _sbxctl_offer '1d; s/^(w_[0-9a-f]+)  -  .*/\1/p; t; s/^[^ ]+  //; s/  .*//p' ls
}

_sbxctl_checkpoints() {
  _sbxctl_offer '/^Checkpoints: /{s///; s/, /\n/g; p}' status
}

_sbxctl_steps() {
  compadd last
  _sbxctl_offer 's/^(s[0-9]+)  +[^_]*  (r_[0-9a-f]+)  .*/\1\n\2/p; t; s/^(s[0-9]+) .*/\1/p' history
}

_sbxctl_points() {
  _alternative 'checkpoints:checkpoint:_sbxctl_checkpoints' 'steps:step:_sbxctl_steps'
}

_sbxctl_ends() {
  _alternative 'points:point:_sbxctl_points' 'workspaces:workspace:_sbxctl_workspaces'
}

_sbxctl_conflicts() {
  _sbxctl_offer '/^! [AMDR] (.*conflict: )/{s//\1/; s/  .*//; s/.* -> //; p}' status
}

_sbxctl_changes() {
  _sbxctl_offer '/^[ !] [AMDR] /{s///; s/  .*//; s/.* -> //; p}' status || _files
}

_sbxctl_ids() {
  case $verb in
    show|why) _sbxctl_offer 's/^(r_[0-9a-f]+).*/\1/p' log ;;
    kill) _sbxctl_offer 's/^(r_[0-9a-f]+).*/\1/p' log --status running ;;
    *) _sbxctl_offer 's/^(a_[0-9a-f]+).*/\1/p' approve ;;
  esac
}

_sbxctl_policies() {
  _alternative 'presets:preset:(agent supply-chain strict none)' 'files:file:_files'
}

_sbxctl_verbs() {
  local -a verbs=(${(f)"$(_sbxctl_ask --help | sed -n -E 's/^  ([a-z]+)  +([A-Z].*)/\1:\2/p')"})
  _describe verb verbs
}

# Fills $specs from the help of the verb given, or of sbxctl itself.
_sbxctl_read_options() {
  local -A actions=(
    --directory '_files -/'
    --socket _files
    --read _files
    --write _files
    --device _files
    --unmask _files
    --unprotect _files
    --allow-command '_command_names -e'
    --limit '(memory_bytes= layer_bytes= processes= cpu_ms=)'
    --workspace _sbxctl_workspaces
    --checkpoint _sbxctl_points
    --from _sbxctl_ends
    --to _sbxctl_ends
    --run _sbxctl_steps
    --take '(host workspace markers)'
    --tool '_command_names -e'
    --policy _sbxctl_policies
    --exclude _sbxctl_changes
    --env '_parameters -g "*export*"'
    --signal '(HUP INT QUIT KILL TERM USR1 USR2 STOP CONT)'
    --mode '(auto overlay tmpfs copy worktree direct)'
    --backend '(auto native bwrap landlock container host)'
    --color '(auto always never)'
    --status '(running exited signaled timed_out cancelled limit_exceeded lost)'
  )
  local row help value MATCH MBEGIN MEND
  local -a match mbegin mend
  specs=()
  for row in ${(f)"$(_sbxctl_ask "$@" --help)"}; do
    [[ $row =~ '^  (-.)?[, ]+(--[a-z-]+) ([^ ]*) +(.*)' ]] || continue
    help="[${match[4]//:/\\:}]"
    value=${match[3]:+":${match[3]}:${actions[${match[2]}]:- }"}
    specs+=("*${match[2]}${value:+=}$help$value")
    [[ -n $match[1] ]] && specs+=("*${match[1]}${value:++}$help$value")
  done
}

_sbxctl() {
  local program=$words[1] curcontext=$curcontext state state_descr verb i
  local -a globals specs line
  local -A opt_args
  for ((i = 2; i < CURRENT - 1; i++)); do
    [[ $words[i] == (--socket|-C|--directory|-w|--workspace) ]] && globals+=($words[i] ${(Q)words[i + 1]})
  done

  _sbxctl_read_options
  _arguments -C -s $specs '(-)1:verb:_sbxctl_verbs' '(-)*::argument:->verb' && return
  [[ $state == verb ]] || return 1

  verb=$words[1]
  _sbxctl_read_options $verb
  case $verb in
    run) specs+=('(-)1:command:_command_names -e' '*::argument:_files') ;;
    status|history|diff|apply|discard) specs+=('*:path:_sbxctl_changes') ;;
    export) specs+=('1:directory:_files -/' '*:path:_sbxctl_changes') ;;
    rollback) specs+=('1:point:_sbxctl_points') ;;
    revert) specs+=('1:step:_sbxctl_steps') ;;
    resolve) specs+=('*:path:_sbxctl_conflicts') ;;
    show|why|kill|approve|deny) specs+=('1:id:_sbxctl_ids') ;;
    policy) specs+=('1:action:(show check masks set unset)' '2:path:_files') ;;
  esac
  _arguments -s -S $specs
}

_sbxctl "$@"
