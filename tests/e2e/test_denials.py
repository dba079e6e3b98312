"""What the sandbox refuses is named, with an option that then works; what is only absent is not."""

import errno
import json
import os
import shlex
import shutil

import pytest

from harness import RpcError, wait_for


def run(box, script, *options):
    return json.loads(box.sbxctl("--json", "run", "-n", *options, "-c", script, check=False).stdout)


def named(result):
    return [(denial["kind"], denial["target"]) for denial in result["denials"]]


def follow_hints(box, script, result, *options):
    words = [word for denial in result["denials"] for word in shlex.split(denial["allow"])]
    return run(box, script, *options, *words)


@pytest.mark.parametrize("backend", ["native", "bwrap", "landlock"])
@pytest.mark.parametrize("script", ["echo x >{}/new", "echo x >>{}/old", "mkdir {}/new", "cp /etc/passwd {}/new"])
def test_a_write_outside_is_named_and_its_hint_works(box, backend, script):
    place = box.write(box.scratch / "it's here" / "old").parent
    script = script.format(shlex.quote(str(place)))
    options = ("--backend", backend, "--require", "process=preferred")
    refused = run(box, script, *options)
    assert refused["exit_code"] != 0
    [(kind, target)] = named(refused)
    assert (kind, os.path.dirname(target)) == ("write", str(place))

    allowed = follow_hints(box, script, refused, *options)
    assert (allowed["exit_code"], allowed["denials"]) == (0, [])
    assert os.path.getsize(target) > 0


def test_a_write_to_a_read_path_is_named_for_each_command_of_a_shell(each):
    file = each.write(each.scratch / "old")
    each.run("true", policy={"filesystem": {"read": [str(each.scratch)]}})
    shell = each.call("shell.open", workspace=each.workspace)["shell"]
    for script, expected in [(f"echo x >{file}", [("write", str(file))]), ("true", [])] * 2:
        assert named(each.call("shell.exec", shell=shell, command=script)) == expected


def test_a_write_that_stays_in_the_sandbox_s_home_is_named_once(each):
    source = each.write(each.home / "code" / "app" / "file").parent
    result = each.run("mkdir ../beside && echo x >../beside/f && touch ../beside/g", source=source)
    assert (result["exit_code"], named(result)) == (0, [("write", str(each.home / "code" / "beside"))])
    assert "outside the source" in result["denials"][0]["reason"]


def test_a_write_beside_a_source_in_a_temporary_directory_is_named(box):
    script = "mkdir -p ../scratch/out && echo x >../scratch/out/f"
    result = run(box, script)
    assert named(result) == [("write", str(box.scratch))]
    assert follow_hints(box, script, result, "--new")["denials"] == []
    assert (box.scratch / "out" / "f").read_text() == "x\n"


def test_a_protected_file_is_named(box):
    box.write("kept")
    result = box.run("echo x >kept", policy={"filesystem": {"protect": ["kept"]}})
    assert named(result) == [("write", str(box.source / "kept"))]
    assert follow_hints(box, "echo x >kept", result)["exit_code"] == 0


@pytest.mark.parametrize("trace", [False, True])
def test_what_the_host_would_refuse_too_is_not_named(box, trace):
    script = f"""
        echo x >file; mkdir -p d/e /tmp/a/b ~/.cache/tool ~/go; touch /tmp/a/b/c ~/.cache/tool/c ~/.rc /dev/shm/f
        python3 -c 'import os; os.makedirs("/tmp/p/q")'; echo >/dev/null; echo >/dev/stdout
        cat never-existed {box.scratch}/never-existed; echo x >{box.scratch}/no/such; echo x >no/such
        touch /etc/made-up; rm /etc/passwd {box.scratch}/never-existed; mkdir -p /usr/bin
        echo "cannot create {box.scratch}/f: Permission denied" >&2; exit 1"""
    result = box.run(script, trace=trace)
    assert (result["exit_code"], result["denials"], result["warnings"]) == (1, [], [])


@pytest.mark.parametrize(
    ("backend", "mode"), [("native", "overlay"), ("native", "direct"), ("bwrap", "copy"), ("landlock", "copy")]
)
def test_a_trace_names_masked_and_hidden_files_and_its_hints_work(box, backend, mode):
    wanted = [
        box.write("sub dir/.env", "A=made-up\n"),
        box.write(box.scratch / "library" / "f", "library\n"),
        box.write(box.home / ".aws" / "credentials", "aws\n"),
        box.write(box.home / "notes" / "n", "notes\n"),
    ]
    (box.source / "link").symlink_to(wanted[1])
    script = f"cat 'sub dir/.env' link {wanted[2]} {wanted[3]}"
    options = ("--backend", backend, "--mode", mode, "--require", "process=preferred")
    assert run(box, script, *options)["denials"] == []

    traced = run(box, script, "--trace", *options)
    assert named(traced) == [("read", str(path)) for path in wanted]
    assert "made-up" not in json.dumps(traced)
    allowed = follow_hints(box, script, traced, "--trace", *options)
    assert (allowed["stdout"].split(), allowed["denials"]) == (["A=made-up", "library", "aws", "notes"], [])


def test_a_trace_names_a_masked_file_under_backend_host(box):
    box.write(".env", "A=made-up\n")
    policy = {"preset": "none", "masks": [{"pattern": ".env"}]}
    result = box.run(f"cat .env /etc/passwd; touch {box.scratch}/f", trace=True, backend="host", policy=policy)
    assert named(result) == [("read", str(box.source / ".env"))]


def test_a_refused_namespace_is_named_and_its_hint_works(each):
    refused = run(each, "unshare -U true")
    assert (refused["exit_code"], named(refused)) == (1, [("system_call", "unshare")])
    allowed = follow_hints(each, "unshare -U true", refused)
    assert (allowed["exit_code"], allowed["denials"]) == (0, [])
    assert allowed["audit"]["process"]["evidence"]["nested"] is True


@pytest.mark.parametrize("nested", [False, True])
def test_a_call_that_no_option_allows_stays_refused(box, nested):
    script = "import ctypes; c = ctypes.CDLL(None, use_errno=True); print(c.klogctl(10, 0, 0), ctypes.get_errno())"
    result = box.run(argv=["python3", "-c", script], policy={"process": {"nested": nested}})
    assert (result["stdout"], named(result)) == ("-1 1\n", [("system_call", "syslog")])
    assert result["denials"][0]["allow"].startswith("--escalate ")


@pytest.mark.skipif(not shutil.which("bwrap"), reason="bubblewrap is not installed")
def test_a_nested_sandbox_uncovers_nothing(box):
    box.write(".env", "A=made-up\n")
    secret = box.write(box.scratch / "shown" / "id_rsa", "made-up\n")
    policy = {"process": {"nested": True}, "filesystem": {"read": [str(secret.parent)]}}
    script = f"""
        bwrap --bind / / --proc /proc --dev /dev --unshare-all --tmpfs /usr/share -- mkdir /usr/share/own && echo nested
        unshare -Urm sh -c 'umount {secret}; mount -o remount,rw,bind {secret.parent}
            touch {secret.parent}/f; cat .env {secret}'"""
    result = box.run(script, policy=policy)
    assert (result["stdout"], os.listdir(secret.parent)) == ("nested\n", ["id_rsa"])


def test_processes_that_are_ended_with_their_run_are_told_of(each):
    assert any("background" in warning for warning in each.run("nohup sleep 20 >/dev/null 2>&1 &")["warnings"])
    assert each.run("sleep 0.1 & wait")["warnings"] == []
    assert each.run("sleep 20", timeout_ms=50)["warnings"] == []


def test_a_hint_that_opens_much_says_so(box):
    [denial] = box.run("echo x >~/notes")["denials"]
    assert denial["allow"] == f"--write {box.home}"
    assert "whole directory" in denial["reason"]


def test_a_command_gets_no_seccomp_listener_even_when_its_init_is_dead(box):
    """With one, it could let through the calls that are held to be refused."""
    script = """
import ctypes, os, platform, struct, sys, time
answer, init = os.open("answer", os.O_WRONLY | os.O_CREAT), int(sys.argv[1])
time.sleep(0.3)
os.kill(init, 9)
time.sleep(0.3)
c = ctypes.CDLL(None, use_errno=True)
allow_all = ctypes.create_string_buffer(struct.pack("HBBI", 6, 0, 0, 0x7FFF0000))
seccomp = 317 if platform.machine() == "x86_64" else 277
listener = c.syscall(seccomp, 1, 8, struct.pack("HP", 1, ctypes.addressof(allow_all)))
os.write(answer, b"%d %d" % (listener, ctypes.get_errno()))"""
    box.write("try.py", script)
    box.run("true", shared_processes=True)
    shell = box.call("shell.open", workspace=box.workspace)["shell"]
    box.call("shell.exec", shell=shell, command="python3 try.py $PPID &>/dev/null &")
    assert wait_for(lambda: box.run("cat answer")["stdout"]) == f"-1 {errno.EBUSY}"
    box.call("workspace.stop", workspace=box.workspace)


def test_a_trace_lifts_none_of_backend_landlock_s_refusals(own_box):
    box = own_box(env={"SANDBOXD_TEST_LANDLOCK_ABI": "2"})
    file = box.write(box.scratch / "file", "precious")
    policy = {"require": {"process": "preferred"}, "filesystem": {"read": [str(box.scratch)]}}
    argv = ["python3", "-c", f"import os; os.open('{file}', os.O_RDONLY | os.O_TRUNC)"]
    assert "PermissionError" in box.run(argv=argv, backend="landlock", trace=True, policy=policy)["stderr"]
    assert file.read_text() == "precious"


@pytest.mark.parametrize("exists", [False, True])
def test_a_grant_that_keeps_its_run_from_starting_does_not_stay(box, exists):
    if exists:
        run(box, "true", "--nested")
    assert "does not exist" in run(box, "true", "--device", "/dev/made-up")["error"]["message"]
    assert run(box, "unshare -U true")["exit_code"] == (0 if exists else 1)


def test_a_failed_run_takes_no_restriction_away(box):
    policy = {"commands": {"deny": ["touch"]}, "filesystem": {"devices": ["/dev/made-up"]}}
    with pytest.raises(RpcError, match="does not exist"):
        box.run("true", policy=policy)
    assert box.run("touch f")["exit_code"] == 126


def test_a_cgroup_namespace_under_limits_is_named_and_its_hint_works(box):
    refused = run(box, "unshare -UC true", "--nested", "--limit", "processes=500")
    assert (refused["exit_code"], named(refused)) == (1, [("system_call", "unshare")])
    assert follow_hints(box, "unshare -UC true", refused)["exit_code"] == 0
