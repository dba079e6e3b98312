"""file.* sees what a command in the workspace sees."""

import base64
import hashlib
import os

import pytest
from agent_tools import Shell, changed, refusal

from harness import snapshot

MIB = 1 << 20


def file(box, method, path, **params):
    return box.call(f"file.{method}", workspace=box.workspace, path=path, **params)


def kind_of_error(box, method, path, **params):
    error = refusal(box, f"file.{method}", workspace=box.workspace, path=path, **params)
    assert error.data["hint"]
    return error.kind


def encoded(data):
    return base64.b64encode(data).decode()


def test_writes_create_parents_and_stay_pending(each):
    each.write("old", "old")
    before = snapshot(each.source)
    assert file(each, "write", "a/b/new", content="héllo")["size"] == 6
    file(each, "remove", "old")
    assert snapshot(each.source) == before
    assert each.call("run.list", workspace=each.workspace)["runs"] == []
    pending = changed(each.call("workspace.changes", workspace=each.workspace))
    assert pending == {"a": "added", "a/b": "added", "a/b/new": "added", "old": "deleted"}
    run = each.run("cat a/b/new; ls")
    assert (run["stdout"], run["changes"]) == ("hélloa\n", [])
    each.call("workspace.apply", workspace=each.workspace)
    assert (each.source / "a/b/new").read_text() == "héllo"
    assert (each.source / "a/b/new").stat().st_uid == each.uid


def test_write_conflicts_with_a_later_edit_on_the_host(box):
    box.write("file", "base\n")
    file(box, "write", "file", content="workspace\n")
    box.write("file", "host\n")
    assert refusal(box, "workspace.apply", workspace=box.workspace).kind == "conflict"


def test_tmp_and_home_are_the_workspaces_own(box):
    name = f"/tmp/{box.directory.name}-note"
    box.run(f"echo from-run >{name}")
    assert file(box, "read", name)["content"] == "from-run\n"
    file(box, "write", name, content="from-call")
    file(box, "write", box.home / ".rc", content=" at home")
    assert box.run(f"cat {name} ~/.rc")["stdout"] == "from-call at home"
    assert not os.path.exists(name) and not (box.home / ".rc").exists()


def test_beside_a_live_shell_it_sees_the_shell_and_the_host(box):
    box.write("replaced", "old")
    shell = Shell(box)
    shell.out("cat replaced; echo from-shell >made")
    box.host("echo new >next; mv next replaced")
    assert [file(box, "read", path)["content"] for path in ("made", "replaced")] == ["from-shell\n", "new\n"]
    file(box, "write", "made", content="from-call")
    run = shell("cat made")
    assert (run["stdout"], run["changes"], run["restarted"]) == ("from-call", [], False)


def test_reads_exactly_what_cat_reads(each):
    outside = each.write(each.scratch / "outside", "outside")
    each.write(".env", "TOKEN=secret")
    each.write("plain", "plain")
    each.write("unreadable", "x", mode=0)
    each.host(f"ln -s {outside} out; ln -s .env masked; ln -s plain link; ln -s loop loop")
    paths = ["plain", "link", each.source / "plain", ".env", "masked", "out", outside, "../scratch/outside", "loop"]
    for path in [*paths, "unreadable", "/etc/passwd", "/etc/shadow", each.daemon.database(each.caller)]:
        run = each.run(argv=["cat", str(path)])
        if run["exit_code"] == 0:
            assert file(each, "read", path)["content"] == run["stdout"]
        else:
            assert kind_of_error(each, "read", path) in ("not_found", "permission_denied", "invalid_path")
        assert "secret" not in run["stdout"] and "outside" not in run["stdout"]


def test_does_not_show_the_sandboxs_own_process(each):
    for path in ("/proc/self/environ", "/proc/thread-self/maps", "/proc/1/environ"):
        assert kind_of_error(each, "read", path) in ("permission_denied", "not_found")
    assert "Linux" in file(each, "read", "/proc/version")["content"]


def test_policy_holds_for_writes(box):
    outside = box.write(box.scratch / "outside", "kept")
    box.write("locked", "kept")
    box.host(f"ln -s {outside} out")
    file(box, "write", "locked", content="allowed so far")
    box.call("workspace.discard", workspace=box.workspace)
    box.call("workspace.set_policy", workspace=box.workspace, policy={"filesystem": {"protect": ["locked"]}})
    assert kind_of_error(box, "write", "locked", content="x") == "permission_denied"
    assert kind_of_error(box, "write", "/usr/new-file", content="x") == "permission_denied"
    assert kind_of_error(box, "remove", "locked") == "permission_denied"
    assert kind_of_error(box, "write", "out", content="x") in ("not_found", "permission_denied")
    assert outside.read_text() == "kept"


def test_write_obeys_the_limit_on_the_layer(box):
    box.call("workspace.set_policy", workspace=box.workspace, policy={"limits": {"layer_bytes": MIB}})
    file(box, "write", "small", content="x" * 1000)
    assert kind_of_error(box, "write", "big", content="x" * 2 * MIB) == "limit_exceeded"


def test_write_to_a_masked_name_is_reported(box):
    box.write(".env", "TOKEN=secret")
    assert [denial["kind"] for denial in file(box, "write", ".env", content="x")["denials"]] == ["masked_write"]


@pytest.mark.parametrize(
    ("method", "path", "kind"),
    [
        ("read", "missing", "not_found"),
        ("stat", "missing", "not_found"),
        ("list", "missing", "not_found"),
        ("remove", "missing", "not_found"),
        ("read", "directory", "is_directory"),
        ("write", "directory", "is_directory"),
        ("write", "missing/", "is_directory"),
        ("remove", "directory", "is_directory"),
        ("read", "closed", "permission_denied"),
        ("write", "closed", "permission_denied"),
        ("list", "closed", "invalid_path"),
        ("write", "closed/below", "invalid_path"),
        ("read", "fifo", "invalid_path"),
        ("write", "fifo", "invalid_path"),
        ("read", "/dev/zero", "invalid_path"),
        ("read", "x" * 300, "invalid_path"),
        ("remove", ".", "invalid_path"),
    ],
    ids=lambda value: value[:20],
)
def test_errors_tell_causes_apart(box, method, path, kind):
    box.host("mkdir directory; touch directory/file closed; chmod 0 closed; mkfifo fifo")
    assert kind_of_error(box, method, path, **({"content": "x"} if method == "write" else {})) == kind
    assert box.call("workspace.changes", workspace=box.workspace)["changes"] == []


def test_bad_params_are_named(box):
    for method, params, name in [
        ("read", {"path": "a", "length": 5 * MIB}, "length"),
        ("read", {"path": "a", "offset": -1}, "offset"),
        ("read", {"path": "a\0b"}, "path"),
        ("write", {"path": "a"}, "content"),
        ("write", {"path": "a", "content": "", "mode": "rwx"}, "mode"),
        ("list", {"path": ".", "cursor": "?"}, "cursor"),
        ("stat", {"path": "a", "recursive": True}, "recursive"),
    ]:
        error = refusal(box, f"file.{method}", workspace=box.workspace, **params)
        assert error.code == -32602 and name in error.message


def test_offsets_and_modes(box):
    box.write("tool", "a long first version", mode=0o755)
    box.host("ln -s tool link")
    file(box, "write", "link", content="0123456789")
    assert file(box, "write", "tool", content="ab", offset=2)["size"] == 10
    part = file(box, "read", "tool", offset=1, length=4)
    assert (part["content"], part["offset"], part["size"], part["eof"]) == ("1ab4", 1, 10, False)
    assert file(box, "read", "tool", offset=6, length=4)["eof"]
    assert file(box, "read", "tool", offset=99)["content"] == ""
    file(box, "write", "private", content="", mode="600")
    assert box.run("stat -c '%a %F' tool private link")["stdout"].splitlines() == [
        "755 regular file",
        "600 regular empty file",
        "777 symbolic link",
    ]


def test_stat_agrees_with_the_host(box):
    path = box.write("file", "12345", mode=0o640)
    box.host("ln -s nowhere link; mkdir directory; mkfifo fifo")
    found = file(box, "stat", "file")
    assert (found["kind"], found["size"], found["mode"]) == ("file", 5, "640")
    assert found["mtime_ms"] == path.stat().st_mtime_ns // 1000000
    assert [file(box, "stat", name)["kind"] for name in ("link", "directory", "fifo")] == [
        "symlink",
        "directory",
        "other",
    ]
    assert file(box, "stat", "link")["target"] == "nowhere"


def test_names_and_content_are_bytes(box):
    where = {"workspace": box.workspace, "path_base64": encoded(b"-\xff\n name")}
    box.call("file.write", **where, content_base64=encoded(bytes(range(256))))
    assert box.call("file.read", **where)["content_base64"] == encoded(bytes(range(256)))
    assert file(box, "list", ".")["entries"][0]["name_base64"] == where["path_base64"]


def test_listing_pages_in_order(box):
    box.host(r"mkdir many; cd many; touch $(seq 250) $'1\xff'")
    names, cursor = [], {}
    while True:
        page = file(box, "list", "many", limit=37, **cursor)
        names += [base64.b64decode(entry.get("name_base64", "")) or entry["name"].encode() for entry in page["entries"]]
        if not page["next_cursor"]:
            break
        assert len(page["entries"]) == 37
        cursor = {"cursor": page["next_cursor"]}
    assert names == sorted(os.listdir(bytes(box.source / "many")))


def test_remove_follows_no_link(box):
    box.host("mkdir -p tree/deep kept empty; touch tree/deep/file kept/file; ln -s ../kept tree/link; ln -s kept link")
    file(box, "remove", "tree", recursive=True)
    file(box, "remove", "link/", recursive=True)
    file(box, "remove", "empty")
    assert box.run("find . | sort")["stdout"] == ".\n./kept\n./kept/file\n"


@pytest.mark.skipif(os.geteuid() != 0, reason="needs a second user")
def test_workspace_of_another_user_is_not_found(box):
    box.write("file")
    assert refusal(box.sibling(1), "file.read", workspace=box.workspace, path="file").kind == "not_found"


def test_hundred_mebibytes_pass_in_bounded_memory(own_box, site):
    box = own_box()
    sent, received = hashlib.sha256(), hashlib.sha256()
    for offset in range(0, 100 * MIB, 4 * MIB):
        chunk = os.urandom(2 * MIB).hex()
        sent.update(chunk.encode())
        file(box, "write", "big", content=chunk, offset=offset)
    offset, eof = 0, False
    while not eof:
        part = file(box, "read", "big", offset=offset)
        received.update(part["content"].encode())
        offset, eof = offset + len(part["content"]), part["eof"]
    assert offset == 100 * MIB and received.digest() == sent.digest()
    assert box.run("sha256sum <big")["stdout"].split()[0] == sent.hexdigest()
    assert site.sanitized or box.daemon.resident_kib(box.caller, "VmHWM") < 64 * 1024
