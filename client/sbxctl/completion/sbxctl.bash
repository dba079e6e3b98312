# shellcheck shell=bash
# Completion for sbxctl. Verbs and options are read from --help, so they are always those of the installed version.

# Offers the lines of stdin that begin with the current word. A name is data, so it never goes through compgen -W.
_sbxctl_offer() {
    local line
    while IFS= read -r line; do
        [[ -n $line && $line == "$current"* ]] && COMPREPLY+=("$(printf %q "$line")")
    done
}

_sbxctl_words() {
    _sbxctl_offer < <(printf '%s\n' "$@")
}

_sbxctl_ask() {
    "${COMP_WORDS[0]}" "${globals[@]}" "$@" 2>/dev/null </dev/null
}

_sbxctl_checkpoints() {
    _sbxctl_offer < <(_sbxctl_ask status | sed -n '/^Checkpoints: /{s///; s/, /\n/g; p}')
}

_sbxctl_steps() {
    _sbxctl_words last
    _sbxctl_offer < <(_sbxctl_ask history | awk -F '  +' 'NR > 1 { print $1; if ($3 ~ /^r_/ && !seen[$3]++) print $3 }')
}

_sbxctl_points() {
    _sbxctl_checkpoints
    _sbxctl_steps
}

_sbxctl_workspaces() {
    _sbxctl_offer < <(_sbxctl_ask ls | awk -F '  +' 'NR > 1 { print $2 == "-" ? $1 : $2 }' | sort -u)
}

_sbxctl_value() {
    case $1 in
    -C | --directory) compopt -o dirnames 2>/dev/null ;;
    --limit)
        _sbxctl_words memory_bytes= layer_bytes= processes= cpu_ms=
        compopt -o nospace 2>/dev/null
        ;;
    --socket | --read | --write | --device | --unmask | --unprotect) compopt -o default 2>/dev/null ;;
    -w | --workspace) _sbxctl_workspaces ;;
    --checkpoint) _sbxctl_points ;;
    --from | --to)
        _sbxctl_points
        [[ $verb == diff ]] && _sbxctl_workspaces
        ;;
    --run) _sbxctl_steps ;;
    --take) _sbxctl_words host workspace markers ;;
    --tool | --allow-command) _sbxctl_offer < <(compgen -c -- "$current") ;;
    --mode) _sbxctl_words auto overlay tmpfs copy worktree direct ;;
    --backend) _sbxctl_words auto native bwrap landlock container host ;;
    --color) _sbxctl_words auto always never ;;
    --status) _sbxctl_words running exited signaled timed_out cancelled limit_exceeded lost ;;
    -s | --signal) _sbxctl_words HUP INT QUIT KILL TERM USR1 USR2 STOP CONT ;;
    -e | --env) _sbxctl_offer < <(compgen -e) ;;
    --policy)
        _sbxctl_words agent supply-chain strict none
        compopt -o default 2>/dev/null
        ;;
    esac
}

_sbxctl_operand() {
    case $verb:$operands in
    :0 | help:0) _sbxctl_offer < <(_sbxctl_ask --help | sed -n 's/^  \([a-z]\+\)  \+[A-Z].*/\1/p') ;;
    run:0) _sbxctl_offer < <(compgen -c -- "$current") ;;
    policy:0) _sbxctl_words show check masks set unset ;;
    show:0 | why:0) _sbxctl_offer < <(_sbxctl_ask log | grep -o '^r_[0-9a-f]*') ;;
    kill:0) _sbxctl_offer < <(_sbxctl_ask log --status running | grep -o '^r_[0-9a-f]*') ;;
    approve:0 | deny:0) _sbxctl_offer < <(_sbxctl_ask approve | grep -o '^a_[0-9a-f]*') ;;
    rollback:0) _sbxctl_points ;;
    revert:0) _sbxctl_steps ;;
    resolve:*) _sbxctl_offer < <(_sbxctl_ask status | sed -n '/^! [AMDR] \(.*conflict: \)/{s//\1/; s/  .*//; s/.* -> //; p}') ;;
    status:* | history:0 | diff:* | apply:* | discard:*)
        _sbxctl_offer < <(_sbxctl_ask status | sed -n '/^[ !] [AMDR] /{s///; s/  .*//; s/.* -> //; p}')
        compopt -o default 2>/dev/null
        ;;
    run:* | export:* | policy:1) compopt -o default 2>/dev/null ;;
    esac
}

_sbxctl() {
    local current=${COMP_WORDS[COMP_CWORD]} verb='' operands=0 options_ended='' awaited='' globals=() help word i
    COMPREPLY=()
    help=$(_sbxctl_ask --help)
    for ((i = 1; i < COMP_CWORD; i++)); do
        word=${COMP_WORDS[i]}
        if [[ $word == [=:] ]]; then
            # Bash splits --env=A=B at each sign: what follows one belongs to the same option.
            [[ -n $awaited ]] || awaited=$word
        elif [[ -n $awaited ]]; then
            [[ $awaited =~ ^(--socket|-C|--directory|-w|--workspace)$ ]] && globals+=("$awaited" "$word")
            awaited=
        elif [[ $word == -- ]]; then
            options_ended=yes
        elif [[ $word == -* && -z $options_ended ]]; then
            [[ $help =~ \ "$word"(,\ --[a-z-]+)?\ [A-Z] ]] && awaited=$word
        elif [[ -z $verb ]]; then
            verb=$word
            help=$(_sbxctl_ask "$verb" --help)
        else
            ((++operands))
            [[ $verb == run ]] && options_ended=yes
        fi
    done

    [[ $current == = ]] && current=
    if [[ -n $awaited ]]; then
        _sbxctl_value "$awaited"
    elif [[ $current == -* && -z $options_ended ]]; then
        _sbxctl_offer < <(sed -n 's/^  \(-., \|    \)\(--[a-z-]\+\).*/\2/p' <<<"$help")
    else
        _sbxctl_operand
    fi
    return 0
}

complete -F _sbxctl sbxctl
