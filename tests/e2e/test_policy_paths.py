"""policy.check_path, compared with what a command really reads from the host and writes to it."""

import pytest

MARK = "host-content"


def check(box, path, access="read", policy=None):
    return box.call(
        "policy.check_path", source=box.source, path=path, access=access, policy=policy or {}, inherit_env=box.env
    )


@pytest.mark.parametrize("preset", ["agent", "strict"])
def test_reading_agrees_with_the_sandbox(box, preset):
    home, scratch = box.home, box.scratch
    in_home = [".gitconfig", ".ssh/id", ".ssh/known_hosts", ".aws/config", ".config/gh/hosts.yml", ".config/app/rc"]
    in_home += [".bash_history", "Documents/letter", "sdk/bin/tool", "sdk/lib/library", ".dotfiles/netrc"]
    files = [box.source / name for name in ("plain", ".env", "a.secret", "locked/file")]
    files += [home / name for name in in_home]
    files += [scratch / name for name in ("other", "shared/file", "shared/private/file")]
    for file in files:
        box.write(file, MARK)
    box.host(f"ln -s .env to-masked; ln -s {scratch}/other out; ln -s {scratch}/shared in; ln -s plain .env.link")
    box.host("ln -s .dotfiles/netrc ~/.netrc")
    box.env["PATH"] += f":{home}/sdk/bin"
    paths = [*map(str, files), "to-masked", "out", "in/file", ".env.link", "../scratch/other", "locked/../plain"]
    policy = {
        "preset": preset,
        "masks": [{"pattern": "*.secret", "mode": "empty"}],
        "filesystem": {
            "read": [f"{scratch}/shared", "~/.ssh/known_hosts", "~/.aws"],
            "hide": [f"{scratch}/shared/private"],
            "protect": ["locked"],
        },
    }

    run = box.run(argv=["grep", "-ls", MARK, *paths], policy=policy)
    readable = set(run["stdout"].splitlines())
    assert {path for path in paths if check(box, path, policy=policy)["allowed"]} == readable
    assert {"in/file", f"{home}/.aws/config", f"{home}/.ssh/known_hosts"} <= readable
    assert not readable & {"out", "to-masked", f"{home}/.ssh/id", f"{home}/.dotfiles/netrc"}
    assert (f"{home}/sdk/lib/library" in readable) == (preset == "agent")


def test_writing_is_allowed_where_it_reaches_the_host(box):
    for name in ("locked/file", ".env", box.home / ".bashrc", box.scratch / "out/file", box.scratch / "in/file"):
        box.write(name, MARK)
    box.host(f"ln -s {box.scratch}/missing dangling; ln -s new-file inside")
    policy = {"filesystem": {"protect": ["locked/**"], "write": [f"{box.scratch}/out"], "read": [str(box.scratch)]}}

    for path in ("new/deep/file", "inside", box.scratch / "out/new"):
        assert check(box, path, "write", policy)["allowed"], path
    refused = ["locked/file", "locked/new", ".env", "new/.env", "dangling", "missing/../../x", "~/.bashrc"]
    for path in (*refused, box.scratch / "in/file", "/tmp/x", "/usr/bin/x"):
        assert not check(box, path, "write", policy)["allowed"], path


def test_the_answer_has_the_resolved_path_and_a_reason(box):
    box.write(".env", MARK)
    box.host("ln -s .env link; ln -s loop loop")
    answer = check(box, "link")
    assert (answer["path"], answer["masked"]) == (str(box.source / ".env"), "hide")
    assert "masked" in answer["reason"]
    assert "symbolic links" in check(box, "loop")["reason"]
    assert check(box, "/usr/bin/env")["allowed"]
    everything = {"filesystem": {"read": ["/"]}}
    for path in ("/etc/shadow", "/proc/self/root", box.daemon.state_dir):
        assert not check(box, path, policy=everything)["allowed"], path
