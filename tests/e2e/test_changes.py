"""Change sets and patches, against the same script run directly and against `git apply`."""

import base64

import pytest

from harness import snapshot


def listed(changes):
    return [
        (change["op"], change["kind"], change["path"], *filter(None, [change.get("old_path")])) for change in changes
    ]


def pending(box, **params):
    return listed(box.call("workspace.changes", workspace=box.workspace, **params)["changes"])


def patch_of(box, **params):
    result = box.call("workspace.diff", workspace=box.workspace, **params)
    return base64.b64decode(result["patch_base64"]) if "patch_base64" in result else result["patch"].encode()


def test_every_kind_of_change_is_listed_in_order(each):
    each.host("mkdir -p gone/deep; echo g >gone/deep/f; echo m >edited; echo x >tool; seq 50 >moved; ln -s a link")
    run = each.run(
        "rm -r gone; echo more >>edited; chmod 755 tool; mv moved there; ln -sfn b link; mkdir new; mkfifo new/pipe"
    )
    expected = [
        ("modified", "file", "edited"),
        ("deleted", "directory", "gone"),
        ("deleted", "directory", "gone/deep"),
        ("deleted", "file", "gone/deep/f"),
        ("modified", "symlink", "link"),
        ("added", "directory", "new"),
        ("added", "other", "new/pipe"),
        ("renamed", "file", "there", "moved"),
        ("modified", "file", "tool"),
    ]
    assert listed(run["changes"]) == expected == pending(each)
    assert run["summary"] == {"added": 2, "modified": 3, "deleted": 3, "renamed": 1, "total": 9}
    assert (run["changes"][0]["size"], run["changes"][-1]["mode"]) == (7, "755")


@pytest.mark.parametrize(
    "script",
    [
        "touch f d",
        "echo same >f",
        "chmod 600 f; chmod 644 f",
        "cp f g; mv g f",
        "echo t >temporary; rm temporary",
        "rm -r d; mkdir d; echo inner >d/x",
        "mv d e; mv e d",
    ],
)
def test_what_ends_as_it_began_is_no_change(box, script):
    box.host("umask 022; echo same >f; mkdir d; echo inner >d/x")
    assert box.run(script)["changes"] == []
    assert pending(box) == []


def test_a_run_reports_against_the_workspace_and_the_workspace_against_the_source(box):
    box.write("old", "original\n")
    box.run("echo 1 >new; echo 1 >brief; echo changed >old")
    run = box.run("echo 2 >new; rm brief; echo original >old")
    assert listed(run["changes"]) == [
        ("deleted", "file", "brief"),
        ("modified", "file", "new"),
        ("modified", "file", "old"),
    ]
    assert pending(box) == [("added", "file", "new")]


def test_a_file_that_was_only_touched_does_not_hide_a_later_edit_on_the_host(box):
    box.write("f", "old\n")
    box.run("touch f")
    box.write("f", "edited on the host\n")
    assert box.run("cat f")["stdout"] == "edited on the host\n"
    assert pending(box) == []


def test_unreadable_files_and_directories_are_listed_and_applied(each):
    each.run("mkdir d; echo x >d/f; echo y >g; chmod 0 d/f g d")
    assert [path for _, _, path in pending(each)] == ["d", "d/f", "g"]
    each.call("workspace.apply", workspace=each.workspace)
    assert each.host("stat -c %a d g; chmod 700 d; stat -c %a d/f; chmod 400 d/f g; cat d/f g").stdout.split() == [
        *"000xy"
    ]


def test_a_run_lists_its_first_thousand_and_the_workspace_pages_through_all(box):
    run = box.run("seq -w 2500 | xargs touch")
    names = [f"{number:04}" for number in range(1, 2501)]
    assert [change["path"] for change in run["changes"]] == names[:1000]
    assert run["summary"]["total"] == 2500

    seen, cursor = [], None
    while True:
        page = box.call("workspace.changes", workspace=box.workspace, limit=700, cursor=cursor)
        seen += [change["path"] for change in page["changes"]]
        if not (cursor := page["next_cursor"]):
            break
    assert seen == names


def test_globs_select_changes_and_patches(box):
    box.run("mkdir src docs; echo c >src/a.c; echo o >src/a.o; echo d >docs/a.md")
    files = [path for _, kind, path in pending(box, include=["src"], exclude=["*.o"]) if kind == "file"]
    assert files == ["src/a.c"]
    assert patch_of(box, include=["*.md"]).count(b"diff --git") == 1


SETUP = r"""
seq 100 >text; printf 'no newline' >bare; head -c 3000 /dev/urandom >binary; echo x >tool; seq 200 >moved
ln -s text link; echo file >retyped; ln -s text was-link; mkdir d; echo inner >d/x; : >empty; printf 'a\r\nb\r\n' >dos
"""
ACT = r"""
sed -i 50s/.*/fifty/ text; printf ' still' >>bare; printf '\0\1\2' >>binary; printf '\0new' >new.bin; chmod 755 tool
mv moved renamed; ln -sfn bare link; rm retyped; ln -s text retyped; rm was-link; echo real >was-link
rm -r d; echo flat >d; rm empty; : >new-empty; printf 'c\r\n' >>dos; printf 'caf\351\n' >latin
for name in 'a b' 'quo"te' 'back\slash' 'żółć' "$(printf 'new\nline')" "$(printf 'latin\351')"; do echo x >"$name"; done
"""


def test_git_apply_turns_the_source_into_what_the_command_made(each):
    each.host(f"umask 022; {SETUP} cp -a . {each.scratch}/direct; cd {each.scratch}/direct; {ACT}")
    each.run(ACT)
    each.host("umask 022; git apply", input=patch_of(each))
    assert snapshot(each.source) == snapshot(each.scratch / "direct")


def test_the_patch_is_against_the_base_even_after_the_host_has_moved_on(box):
    box.write("f", "base\n")
    box.run("echo ours >f")
    box.write("f", "theirs\n")
    assert patch_of(box).endswith(b"-base\n+ours\n")


def test_max_lines_cuts_a_patch_and_says_so(box):
    box.run("seq 1000 >long")
    cut = box.call("workspace.diff", workspace=box.workspace, max_lines=20)
    assert cut["truncated"]
    assert len(cut["patch"].splitlines()) <= 25
    assert not box.call("workspace.diff", workspace=box.workspace)["truncated"]


def test_export_writes_the_changed_files_and_nothing_else(box):
    box.host("echo same >same; echo old >edited; echo old >deleted")
    box.run("echo new >edited; rm deleted; mkdir d; echo added >d/added")
    box.call("workspace.export", workspace=box.workspace, directory=box.scratch / "out")
    files = {path: entry[2] for path, entry in snapshot(box.scratch / "out").items() if entry[0] == "file"}
    assert files == {b"edited": b"new\n", b"d/added": b"added\n"}
