"""The persistent shell: what carries over, what each command reports, and that nothing wedges it."""

import base64
import shutil
import subprocess

import pytest
from agent_tools import Shell, changed, refusal

from harness import wait_for


@pytest.fixture
def shell(box):
    return Shell(box)


def test_state_carries_over(each):
    each.write("sub/file")
    shell = Shell(each, env={"GIVEN": "at open"})
    assert shell.opened["cwd"] == str(each.source)
    first = shell("cd sub; plain=1; export EXPORTED=2; greet() { echo hello $1; }; alias hi='greet you'; umask 027")
    assert first["cwd"] == str(each.source / "sub")
    assert shell.out("ls; echo $plain $GIVEN; printenv EXPORTED; hi; umask") == "file\n1 at open\n2\nhello you\n0027\n"


def test_activated_virtual_environment_carries_over(shell):
    shell.out("python3 -m venv --without-pip env && . env/bin/activate")
    assert shell.out("python -c 'import sys; print(sys.prefix)'") == f"{shell.box.source}/env\n"
    assert shell.out("deactivate; echo ${VIRTUAL_ENV-gone}") == "gone\n"


def test_each_command_is_a_full_run(each):
    each.write("old", "old")
    shell = Shell(each)
    shell.out("echo 1 >first")
    run = shell("echo out; echo err >/dev/stderr; echo 2 >second; rm old; (exit 7)", metadata={"step": 2})
    assert (run["status"], run["exit_code"], run["stdout"], run["stderr"]) == ("exited", 7, "out\n", "err\n")
    assert changed(run) == {"second": "added", "old": "deleted"}
    assert run["audit"]["full"] and run["shell"] == shell.id
    stored = each.call("run.get", run=run["run"])
    assert (stored["stdout"], stored["exit_code"], stored["metadata"]) == ("out\n", 7, {"step": 2})
    assert sorted(path.name for path in each.source.iterdir()) == ["old"]
    assert shell.out("echo $?") == "7\n"


def test_shell_is_confined_like_a_run(box):
    secret = box.write(box.scratch / "secret", "outside")
    box.write(".env", "TOKEN=masked")
    script = f"cat {secret} .env; echo $API_TOKEN"
    environment = {**box.env, "API_TOKEN": "inherited"}
    assert box.host(script, env=environment).stdout == "outsideTOKEN=maskedinherited\n"
    output = Shell(box, inherit_env=environment)(script)["stdout"]
    assert not any(word in output for word in ("outside", "masked", "inherited"))


@pytest.mark.parametrize(
    "script",
    [
        "no-such-program",
        "true\nno-such-program",
        "printf 'no newline'",
        "echo 'it'\\''s' \"$(echo \"a  b\")\" \\\\ ! # comment",
        "cat <<'END'\n$HOME '\nEND",
        "for i in 1 2; do echo $i; done | sort -r; false",
        "printf 'a\\0b'",
        "echo $0 $# ${OLDPWD-none}",
        "ls /proc/self/fd",
        "",
    ],
)
def test_command_behaves_as_under_bash(shell, script):
    shell.out("true\ntrue")
    run, direct = shell(script), shell.box.host(script, check=False)
    assert (run["exit_code"], run["stdout"], run["stderr"]) == (direct.returncode, direct.stdout, direct.stderr)


def test_bytes_are_exact(shell):
    data = bytes(range(256)) * 1200
    run = shell("cat", stdin_base64=base64.b64encode(data).decode())
    assert base64.b64decode(run["stdout_base64"]) == data
    run = shell.box.call(
        "shell.exec", shell=shell.id, command_base64=base64.b64encode(b"printf '\xff\x01\x7f'").decode()
    )
    assert base64.b64decode(run["stdout_base64"]) == b"\xff\x01\x7f"


def test_long_command_and_long_output(shell):
    assert shell.out("wc -c <<'END'\n" + "it's 12345\n" * 20000 + "END") == "220000\n"
    run = shell("seq 300000", max_output_bytes=1000)
    assert run["stdout_truncated"] and run["stdout"].startswith("1\n2\n") and run["stdout"].endswith("\n300000\n")


def test_slow_reader_gets_all_of_a_stream(shell):
    connection = shell.box.connect()
    request = connection.send("shell.exec", shell=shell.id, command="seq 900000", stream=True)
    run = connection.notification("run.started")["run"]
    assert shell.box.call("run.wait", run=run, timeout_ms=300)["status"] == "running"
    assert connection.result(request)["exit_code"] == 0
    received = "".join(message["params"].get("data", "") for message in connection.notifications)
    assert received.split() == [str(n) for n in range(1, 900001)]


def test_input_belongs_to_one_command(shell):
    assert shell.out("read line; echo $line", stdin="one\ntwo\n") == "one\n"
    assert shell.out("cat; echo end") == "end\n"
    assert shell.out("cat >/dev/null; cat /dev/stdin; echo end", stdin="x") == "end\n"
    assert shell.out("echo unread", stdin="x" * 500000) == "unread\n"
    run = shell("read name; echo hello $name", open_stdin=True, yield_ms=1)["run"]
    shell.box.call("run.input", run=run, data="you\n")
    assert shell.box.call("run.wait", run=run)["stdout"] == "hello you\n"


def test_output_cannot_fake_completion(shell):
    forge = r"for fd in 1 2 3 4 5 6 7 8 9 10 11 255; do printf '0 /\0' >&$fd; done 2>/dev/null"
    run = shell(f"{forge}; sleep 0.05; echo end; (exit 9)")
    assert (run["exit_code"], run["stdout"]) == (9, "0 /\0end\n")


@pytest.mark.parametrize(
    "command",
    [
        "set -euo pipefail",
        "set -e; false && true",
        "echo 'open quote",
        'echo "$(open',
        "cat <<END\nnever closed",
        "if true; then",
        "echo \\",
        "cat",
        "read line",
        "-x",
        "exec >&-",
        "exec <&- >&- 2>&-",
        "exec >/tmp/log 2>&1",
        'for fd in $(seq 3 30) 255; do eval "exec $fd>&-"; done',
        'for fd in $(seq 3 30) 255; do eval "exec $fd>/dev/null"; done',
        "break; continue; return",
        "shift 1 2",
        "echo $((1/0))",
        "set -C -f -a -m",
        "set -o posix",
        "IFS=0123456789/; PATH=/nowhere; unset PWD",
        "trap 'echo trapped' ERR INT TERM CHLD",
        "printf() { :; }; eval() { :; }; read() { :; }; exec() { :; }; unset() { :; }; command() { :; }",
        "builtin() { :; }",
        "alias builtin=false printf=false eval=false",
        "rm -rf /tmp/* /tmp/.[!.]* /dev/shm/* /dev/shm/.[!.]*",
        "cd /; readonly OLDPWD PWD",
        "mkdir closed; cd closed; chmod 0 .",
        "enable -n test",
    ],
)
def test_shell_survives(shell, command):
    shell.out("kept=yes")
    assert shell(command)["status"] == "exited"
    run = shell('echo "$kept"; echo err >&2')
    assert (run["stdout"], run["stderr"], run["restarted"]) == ("yes\n", "err\n", False)


def test_tracing_shows_only_the_command(shell):
    assert shell("set -x")["stderr"] == ""
    assert shell("echo hi")["stderr"].lstrip("+") == " echo hi\n"
    assert shell("false")["stderr"].lstrip("+") == " false\n"


def test_descriptors_carry_over(shell):
    shell.out("exec 3>three 10>ten")
    assert shell.out("echo 3 >&3; echo 10 >&10; cat three ten") == "3\n10\n"


@pytest.mark.parametrize(
    ("command", "exit_code", "signal"),
    [
        ("exit 3", 3, None),
        ("set -euo pipefail; false | true; echo unreachable", 1, None),
        ("exec sh -c 'exit 4'", 4, None),
        ("kill -9 $$", None, 9),
        ("set -n", None, 9),
    ],
)
def test_dead_shell_is_replaced_in_its_last_directory(shell, command, exit_code, signal):
    shell.out("mkdir sub; cd sub; lost=yes")
    run = shell(f"echo last words; echo 1 >file; {command}")
    assert (run["exit_code"], run["signal"], run["stdout"]) == (exit_code, signal, "last words\n")
    assert changed(run) == {"sub/file": "added"} and not run["restarted"]
    run = shell("pwd; echo ${lost-new}")
    assert run["restarted"] and run["stdout"] == f"{shell.box.source}/sub\nnew\n"
    shell.out("true")


@pytest.mark.parametrize("ending", ["exit 2", "set -e; false"])
def test_exit_trap_is_heard(shell, ending):
    assert shell(f"trap 'echo bye' EXIT; {ending}")["stdout"] == "bye\n"


def test_shell_that_died_while_idle_is_replaced(shell):
    shell.out("(until [ -e /tmp/go ]; do sleep 0.01; done; kill -9 $$) &")
    shell.box.run("touch /tmp/go")
    wait_for(lambda: shell("true")["restarted"])


def test_replacement_warns_when_the_directory_is_gone(shell):
    shell.out("mkdir sub; cd sub")
    shell("rmdir ../sub; exit")
    run = shell("pwd")
    assert run["restarted"] and run["stdout"] == f"{shell.box.source}\n"
    assert any("/sub" in warning for warning in run["warnings"])


@pytest.mark.parametrize(
    "command",
    [
        "sleep 1001; touch after",
        "while true; do sleep 1001; done; touch after",
        "f() { sleep 1001 | cat; touch after; }; f || touch after",
        "set -e; x=$(sleep 1001); touch after",
        "(setsid env -i sleep 1001 &); sleep 1001 & wait; touch after",
        "read line; touch after",
        "sh -c 'kill -STOP $$'; touch after",
    ],
)
def test_cancel_ends_the_command_and_keeps_the_rest(shell, command):
    shell.out("kept=yes; sleep 1002 & job=$!; (setsid sleep 1002 &)")
    run = shell.start(f"echo ready; {command}", open_stdin=True)
    assert shell.box.call("run.cancel", run=run)["status"] == "cancelled"
    listing = "cat /proc/[0-9]*/cmdline | tr '\\0' '\\n' | grep -x '100[12]'"
    assert shell.out(f"echo $kept; ls; kill -0 $job && {listing}") == "yes\n1002\n1002\n"


def test_timeout_kills_what_ignores_the_signal_and_spares_children_of_earlier_jobs(shell):
    shell.out("kept=yes; (until [ -e /tmp/go ]; do sleep 0.01; done; (sleep 1002 & echo $! >/tmp/pid)) &")
    run = shell("touch /tmp/go; echo partial; (trap '' TERM; sleep 1001); echo after", timeout_ms=1000)
    assert (run["status"], run["stdout"]) == ("timed_out", "partial\n")
    assert shell.out("kill -0 $(cat /tmp/pid) && echo $kept") == "yes\n"


def test_loop_of_builtins_costs_the_shell(shell):
    shell.out("mkdir sub; cd sub")
    assert shell("while :; do :; done", timeout_ms=300)["status"] == "timed_out"
    run = shell("pwd")
    assert run["restarted"] and run["stdout"] == f"{shell.box.source}/sub\n"


def test_signal_reaches_the_command_alone(shell):
    shell.out("sleep 1002 & job=$!")
    run = shell.start("sh -c 'echo ready; exec sleep 1001'; echo after")
    shell.box.call("run.signal", run=run, signal="INT")
    ended = shell.box.call("run.wait", run=run)
    assert (ended["status"], ended["signal"], ended["stdout"]) == ("signaled", 2, "ready\n")
    shell.out("kill -0 $job")


def test_lost_client_cancels_the_command_and_keeps_the_shell(shell):
    connection = shell.box.connect()
    connection.send("shell.exec", shell=shell.id, command="kept=yes; sh -c 'echo ready; exec sleep 1001'", stream=True)
    run = connection.notification("run.output")["run"]
    connection.close()
    assert shell.box.call("run.wait", run=run)["status"] == "cancelled"
    assert shell.out("echo $kept") == "yes\n"


def test_background_output_neither_blocks_nor_leaks(shell):
    shell.out("(until [ -e /tmp/go ]; do sleep 0.01; done; seq 200000 && seq 200000 >&2 && touch /tmp/done) &")
    run = shell("touch /tmp/go; wait; ls /tmp/done")
    assert (run["stdout"], run["stderr"]) == ("/tmp/done\n", "")


def test_resources_are_those_of_one_command(shell):
    busy = "import time; block = b'x' * (80 << 20)\nwhile time.process_time() < 0.3: pass"
    heavy = shell(f'python3 -c "{busy}"')["resources"]
    light = shell("true")["resources"]
    assert heavy["cpu_ms"] >= 250 and heavy["max_rss_bytes"] >= 80 << 20
    assert light["cpu_ms"] < 100 and 0 < light["max_rss_bytes"] < 40 << 20


def test_limit_ends_the_command_and_keeps_the_shell(box):
    policy = {"limits": {"cpu_ms": 300}}
    shell = Shell(box, box.call("workspace.create", source=box.source, policy=policy, inherit_env=box.env)["workspace"])
    run = shell("kept=yes; timeout 20 sh -c 'while :; do :; done'")
    assert (run["status"], run["limit"]) == ("limit_exceeded", "cpu_ms")
    assert shell.out("echo $kept") == "yes\n"


@pytest.mark.parametrize("mode", ["overlay", "tmpfs"])
def test_each_command_sees_what_the_host_edited(each, mode):
    each.write("replaced", "old")
    each.write("removed")
    shell = Shell(each, each.call("workspace.create", source=each.source, mode=mode, inherit_env=each.env)["workspace"])
    assert shell("cat replaced removed added")["stdout"] == "old"
    each.host("echo new >next; mv next replaced; rm removed; echo added >added")
    assert shell.out("cat replaced added; ls; test ! -e removed") == "new\nadded\nadded\nreplaced\n"


def test_secret_that_the_host_adds_is_masked_in_the_next_command(shell):
    shell.out("kept=yes")
    shell.box.write(".env", "TOKEN=secret")
    assert shell.out("cat .env; echo $kept") == "yes\n"


def test_policy_change_replaces_the_shell_after_the_command_in_progress(shell):
    box = shell.box
    shell.out("mkdir sub; cd sub; echo hello >/tmp/note")
    run = shell.start("echo ready; read line; echo finished", open_stdin=True)
    policy = box.call("workspace.set_policy", workspace=shell.workspace, policy={"env": {"allow": ["EXTRA"]}})
    box.call("run.input", run=run, data="\n")
    assert box.call("run.wait", run=run)["stdout"] == "ready\nfinished\n"
    run = shell("pwd; cat /tmp/note")
    assert not run["restarted"] and run["stdout"] == f"{box.source}/sub\nhello\n"
    assert run["audit"]["policy_hash"] == policy["policy_hash"]
    box.call("workspace.set_policy", workspace=shell.workspace, policy={"env": {"allow": ["EXTRA"]}})
    shell.out("true")


def test_commands_take_turns_in_order(shell):
    connection = shell.box.connect()
    requests = [connection.send("shell.exec", shell=shell.id, command=f"all+={n}; echo $all") for n in range(6)]
    assert [connection.result(request)["stdout"] for request in requests][-1] == "012345\n"


def test_command_lists_apply(box):
    policy = {"commands": {"deny": ["touch"]}}
    shell = Shell(box, box.call("workspace.create", source=box.source, policy=policy, inherit_env=box.env)["workspace"])
    run = shell("touch file")
    assert (run["exit_code"], run["changes"], run["denials"][0]["kind"]) == (126, [], "command")
    assert changed(shell("mkdir directory")) == {"directory": "added"}


def test_failure_to_start_is_reported_and_tried_again(own_box, site):
    switch = site.new_directory("switch", site.callers("rootless")[1]) / "fail"
    switch.parent.chmod(0o755)
    box = own_box(env={"SANDBOXD_TEST_SHELL_FAILS": str(switch)})
    workspace = box.call("workspace.create", source=box.source, backend="host", mode="direct", policy="none")[
        "workspace"
    ]
    shell = Shell(box, workspace)
    shell("exit")
    switch.touch()
    assert "made to fail" in refusal(box, "shell.exec", shell=shell.id, command="true").message
    assert "made to fail" in refusal(box, "shell.open", workspace=workspace).message
    switch.unlink()
    run = shell("echo back")
    assert run["restarted"] and run["stdout"] == "back\n"


def test_falls_back_to_sh(box):
    for program in ("sh", "sleep"):
        box.host(f"mkdir -p bin && ln -s {shutil.which(program, path='/usr/bin:/bin')} bin/")
    shell = Shell(box, env={"PATH": str(box.source / "bin")})
    shell.out("kept=yes; cd bin")
    assert shell("echo 'open")["exit_code"] == 2
    box.call("run.cancel", run=shell.start("echo ready; while :; do sleep 1001; done"))
    assert shell.out("echo $kept ${PWD##*/}") == "yes bin\n"


def test_host_edit_between_commands_is_the_base_of_the_next(shell):
    shell.out("true")
    shell.box.write("f", "host\n")
    shell.out("echo shell >>f")
    shell.box.call("workspace.apply", workspace=shell.box.workspace)
    assert (shell.box.source / "f").read_text() == "host\nshell\n"


@pytest.fixture(params=["bash", "sh"])
def dialect(request):
    return request.param


def open_dialect(box, dialect):
    """Without bash on its path, a sandbox gets sh."""
    box.host(f"mkdir -p bin; ln -sf {shutil.which(dialect, path='/usr/bin:/bin')} bin/")
    shell = Shell(box, env={"PATH": str(box.source / "bin")})
    assert shell.out("PATH=/usr/bin:/bin; echo ${BASH_VERSION:+ba}sh") == f"{dialect}\n"
    return shell


@pytest.mark.parametrize("last", ["true", "cancelled"])
def test_idle_shell_holds_no_directory_that_the_host_replaces(box, dialect, last):
    box.write("d/old")
    shell = open_dialect(box, dialect)
    shell.out("cd d; ls")
    if last == "cancelled":
        box.call("run.cancel", run=shell.start("echo ready; sleep 1001"))
    box.host("rm -r d; mkdir d; touch d/new")
    assert box.run("ls d")["stdout"] == "new\n"
    assert shell.out("ls") == "new\n"


def test_new_shell_holds_no_directory_that_the_host_replaces(box):
    box.write("d/old")
    shell = Shell(box, cwd="d")
    assert shell.opened["cwd"] == str(box.source / "d")
    box.host("rm -r d; mkdir d; touch d/new")
    assert shell.out("ls; echo ${OLDPWD-none}") == "new\nnone\n"


@pytest.mark.parametrize(
    "commands",
    [
        ["cd link", "pwd; pwd -P; cd ..; pwd"],
        ["cd a", "cd b", "echo $OLDPWD; cd -", "cd -"],
        ["cd a; unset OLDPWD", "echo ${OLDPWD-unset}; OLDPWD=", "echo ${OLDPWD-unset}"],
        ["cd a; (exit 3)", "echo $?"],
        ["set -eua; cd a", "set | grep ^_sandboxd_[hpag] || pwd", "pwd"],
        ["cd a; cd() { echo mine; }; test() { echo mine; }", "pwd; cd /", "pwd"],
        ["CDPATH=$PWD/a; cd b", "pwd"],
        ["cd a; readonly OLDPWD", "pwd; echo $OLDPWD"],
        ['mkdir "it\'s\n"; cd it*', 'pwd; rmdir "$PWD"; cd ..'],
        ["cd a; chmod 0 .", 'chmod 755 "$PWD"; ls'],
        ["command -v pushd || alias pushd=: popd=: dirs=:", "pushd a; pushd b", "dirs; popd", "popd"],
    ],
)
def test_waiting_elsewhere_does_not_show(box, dialect, commands):
    box.host("mkdir -p a/b; ln -s a/b link")
    shell = open_dialect(box, dialect)
    runs = [shell(command) for command in commands]
    script = "\n".join([*commands, "echo $PWD"])
    direct = box.popen([dialect, "-c", script], stdout=subprocess.PIPE, text=True).communicate()[0]
    assert "".join(run["stdout"] + run["stderr"] for run in runs) + runs[-1]["cwd"] + "\n" == direct
    assert not any(run["restarted"] for run in runs)


def test_shell_follows_a_directory_that_its_command_renamed(box, dialect):
    shell = open_dialect(box, dialect)
    assert shell("mkdir old; cd old; touch f; mv ../old ../new; mkdir ../old")["cwd"] == str(box.source / "new")
    assert shell.out("ls; echo $OLDPWD") == f"f\n{box.source}\n"


def test_background_job_keeps_its_directory(shell):
    shell.out("mkdir d; cd d; (until [ -e /tmp/go ]; do sleep 0.01; done; touch made /tmp/done) &")
    shell.box.run("touch /tmp/go; until [ -e /tmp/done ]; do sleep 0.01; done")
    assert shell.out("ls") == "made\n"


@pytest.mark.parametrize("remover", ["host", "shell"])
def test_command_whose_directory_is_gone_runs_in_an_empty_one(box, dialect, remover):
    box.write("a/d/old")
    shell = open_dialect(box, dialect)
    if remover == "host":
        shell.out("set -eu; cd a/d")
        box.host("rm -r a/d")
    else:
        shell.out("set -eu; cd a/d; rm -r ../d")
    gone = str(box.source / "a/d")
    for _ in range(2):
        run = shell("ls -A; touch f 2>/dev/null || echo $PWD")
        assert (run["stdout"], run["cwd"], run["changes"]) == (f"{gone}\n", gone, [])
        assert run["stderr"].count("\n") == 1 and f"{gone} is gone" in run["stderr"]

    box.run("mkdir a/d; touch a/d/new")
    run = shell("ls; echo $OLDPWD; type cd")
    assert (run["stdout"], run["stderr"]) == (f"new\n{box.source}\ncd is a shell builtin\n", "")


@pytest.mark.parametrize(("way", "place"), [("..", "a"), ("../..", ""), ("./../e", "a/e"), ("$top/a", "a")])
def test_cd_leads_out_of_a_directory_that_is_gone(box, dialect, way, place):
    box.host("mkdir -p a/d a/e")
    shell = open_dialect(box, dialect)
    shell.out("top=$PWD; cd a/d; rmdir ../d")
    assert shell.out(f"cd {way}; pwd -P") == f"{box.source / place}\n"
    run = shell("type cd")
    assert (run["stdout"], run["stderr"], run["cwd"]) == ("cd is a shell builtin\n", "", str(box.source / place))


def move(shell):
    """Has the shell replaced, by a policy that cannot be given to its sandbox."""
    before = shell.out("echo $$")
    policy = shell.box.call("workspace.get", workspace=shell.workspace)["policy"]
    policy["limits"]["processes"] = 5000
    assert shell.box.call("workspace.set_policy", workspace=shell.workspace, policy=policy)["ended"] == []
    assert shell.out("echo $$") != before


@pytest.mark.parametrize("options", ["", "set -euaCf", "set -x"])
def test_state_is_handed_to_the_next_sandbox(box, dialect, options):
    shell = open_dialect(box, dialect)
    shell.out(
        'plain="it\'s\n  two \\$lines"; empty=; export EXPORTED=2; umask 027; IFS=:; unset LC_MESSAGES;'
        "alias hi='echo \"hello\nyou\"' printf=false set=false read=false;"
        f"HOME=/old TMPDIR=/old http_proxy=old; {options}"
    )
    probe = (
        'echo "$plain" ${empty-unset} ${LC_MESSAGES-unset} "$IFS" $-;'
        r"printenv EXPORTED; printenv plain || hi; umask; \set +o"
    )
    before = shell.out(probe)
    move(shell)
    assert shell.out(probe) == before
    assert "/old" not in shell.out('echo "$HOME $TMPDIR /${http_proxy-}"')
    assert "_sandboxd_dump" not in shell.out(r"\set")


@pytest.mark.parametrize("options", ["set -o pipefail; shopt -s nocasematch nullglob", "set -o posix", "set -eE"])
def test_arrays_and_functions_are_handed_to_the_next_bash(shell, options):
    shell.out("shopt -s extglob; list=(a 'b c' [7]=$'\\n'); declare -A map=([k]=v) bare; declare -i n=3")
    shell.out("declare -n r=n; readonly fixed='1 -r x'; declare -ra row=(1 2)")
    shell.out("f() { case $1 in +(a)) cat <<END\n$1\nEND\nesac; }; export -f f; declare() { :; }")
    shell.out(f"export -n LANG; shopt -u extglob; {options}")
    probe = "builtin declare -p list map bare n r LANG; builtin declare -f; f aa; shopt -p; set +o"
    before = shell.out(probe)
    move(shell)
    assert shell.out(probe) == before
    assert shell.out("echo $fixed ${row[1]} ${BASH_COMPAT-unset}") == "1 -r x 2 unset\n"
