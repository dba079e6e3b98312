"""Groups, ACLs and extended attributes through a run, an apply and an undo, against the same script run directly."""

import os
import shutil

import pytest

from harness.pairs import skip_unless_available

STAGING = ["overlay", "tmpfs", "copy", "worktree"]
COMMIT = "git init -q --template= && git add -A && git commit -qm first"


@pytest.fixture(autouse=True)
def needs_acl_tools():
    if not shutil.which("setfacl"):
        pytest.skip("setfacl is not installed")


def other_group(box):
    groups = [group for group in box.caller.groups if group != box.gid] or ([4242] if box.uid == 0 else [])
    if not groups:
        pytest.skip("the caller has no other group")
    return groups[0]


def access(root):
    """Each entry's mode, group and attributes, which include its ACLs."""
    found = {}
    for path in root.rglob("*"):
        if ".git" not in path.parts:
            status = path.lstat()
            attributes = {name: os.getxattr(path, name) for name in os.listxattr(path, follow_symlinks=False)}
            found[str(path.relative_to(root))] = (oct(status.st_mode), status.st_gid, attributes)
    return found


def set_up_twice(box, script):
    """Returns the twin of the source, for the direct run."""
    twin = box.caller.make_directory(box.scratch / "twin")
    for place in (box.source, twin):
        box.host(f"set -e; {script}", cwd=place)
    return twin


def apply(box, script, mode="auto"):
    skip_unless_available(box, mode=mode)
    result = box.run(f"set -e; {script}", mode=mode)
    assert result["exit_code"] == 0, result["stderr"]
    box.call("workspace.apply", workspace=box.workspace)
    return result


SHARED = "seq 9 >{0}; chmod 600 {0}; setfacl -m u:daemon:rw {0}; setfattr -n user.note -v kept {0}"


@pytest.mark.parametrize("mode", STAGING)
def test_a_replaced_file_keeps_what_it_had_however_it_is_saved(box, mode):
    names = ["appended", "renamed-over", "recreated", "narrowed", "merged", "linked"]
    setup = "; ".join(SHARED.format(name) for name in names)
    box.host(
        f"set -e; {setup}; mkdir d; echo 1 >d/plain; setfacl -d -m u:daemon:rwx d; chgrp {other_group(box)} *; {COMMIT}"
    )
    before = access(box.source)
    skip_unless_available(box, mode=mode)
    # A checkout knows only two modes, and a chmod to the one that it has is no change.
    script = """set -e; echo more >>appended; echo more >>d/plain; echo more >>merged; chmod 600 narrowed
        echo new >t; chmod --reference=renamed-over t; mv t renamed-over
        kept=$(stat -c %a recreated); rm recreated; echo new >recreated; chmod $kept recreated
        ln linked another; echo more >>linked"""
    assert box.run(script, mode=mode)["exit_code"] == 0
    box.host("{ echo first; cat merged; } >~/t; cat ~/t >merged")
    box.call("workspace.apply", workspace=box.workspace)

    after = access(box.source)
    assert box.host("tail -qn1 appended renamed-over recreated merged d/plain").stdout.split() == [
        "more",
        "new",
        "new",
        "more",
        "more",
    ]
    assert "user:daemon:rw-\t#effective:---\ngroup::---\nmask::---" in box.host("getfacl -c narrowed").stdout
    assert "group::---" in box.host("getfacl -c another").stdout
    same = [name for name in before if name != "narrowed"]
    assert {name: after[name] for name in same} == {name: before[name] for name in same}

    box.call("workspace.undo", workspace=box.workspace)
    assert access(box.source) == before
    box.call("workspace.redo", workspace=box.workspace)
    assert access(box.source) == after


@pytest.mark.parametrize("mode", STAGING)
def test_what_is_new_gets_what_the_host_would_give_it(each, mode):
    if mode == "tmpfs" and each.daemon.owner.uid != 0:
        pytest.skip("a user's tmpfs takes no ACL that names another user")
    twin = set_up_twice(
        each,
        f"""mkdir team plain masked; touch {{team,plain,masked}}/old; {COMMIT}; echo KEY=1 >masked/.env
        chgrp {other_group(each)} team; chmod g+s team; setfacl -d -m u:daemon:rwx,g::-,o::- . team masked""",
    )
    script = (
        "for d in . team plain masked; do echo 1 >$d/new; mkdir $d/sub; echo 1 >$d/sub/new; done; chmod 604 team/new"
    )
    each.host(script, cwd=twin)
    if each.daemon.owner.uid != 0 and mode == "overlay":
        each.host(f"chgrp {each.gid} team; chmod g+s team")
        each.host(f"chgrp -R {each.gid} team; chmod g+s team team/sub", cwd=twin)
    apply(each, script, mode)
    assert access(each.source) == access(twin)


@pytest.mark.parametrize("mode", ["overlay", "copy"])
def test_a_move_keeps_everything_and_an_undo_brings_deleted_things_back_whole(each, mode):
    twin = set_up_twice(
        each,
        f"""mkdir moved gone; setfacl -m u:daemon:rx,g::- -m d:u:daemon:rx moved gone; chmod g+s moved gone
        for f in f moved/f gone/f; do {SHARED.format("$f")}; echo $f >>$f; done; ln gone/f gone/g""",
    )
    before = access(each.source)
    script = "mv f g; mv moved there; rm -r gone"
    each.host(script, cwd=twin)
    apply(each, script, mode)
    assert access(each.source) == access(twin)
    each.call("workspace.undo", workspace=each.workspace)
    assert access(each.source) == before


@pytest.mark.parametrize("mode", ["overlay", "copy"])
def test_a_file_that_loses_its_acl_is_not_opened_to_its_group(each, mode):
    each.host(SHARED.format("f"))
    skip_unless_available(each, mode=mode)
    each.run("echo more >>f", mode=mode)
    each.call("workspace.checkpoint", workspace=each.workspace, checkpoint="edited")
    each.run("rm f", mode=mode)
    each.call("workspace.rollback", workspace=each.workspace, checkpoint="edited")
    apply(each, "mv f g", mode)
    assert "group::---" in each.host("getfacl -c g").stdout


@pytest.mark.parametrize("mode", ["overlay", "copy"])
def test_tools_that_copy_an_acl_do_not_complain(each, mode):
    each.host(SHARED.format("f"))
    before = access(each.source)
    assert apply(each, "sed -i s/1/one/ f; cp -p f g", mode)["stderr"] == ""
    assert access(each.source)["f"] == before["f"]
    assert "group::---" in each.host("getfacl -c g").stdout


def test_a_move_in_a_checkout_keeps_the_hosts_mode(box):
    box.host(f"{SHARED.format('f')}; {COMMIT}")
    before = access(box.source)
    apply(box, "mv f g", "worktree")
    assert access(box.source) == {"g": before["f"]}


def test_an_undo_keeps_an_acl_that_was_set_after_the_apply(box):
    box.host(SHARED.format("f"))
    apply(box, "echo more >>f")
    box.host("setfacl -x u:daemon -m u:bin:rw f")
    later = access(box.source)
    box.call("workspace.undo", workspace=box.workspace)
    assert (access(box.source), box.host("tail -n1 f").stdout) == (later, "9\n")


@pytest.mark.parametrize("mode", ["overlay", "copy"])
def test_a_command_plants_no_attribute_and_widens_no_acl(each, mode):
    each.host(f"{SHARED.format('shared')}; {SHARED.format('wide')}; echo 1 >private; chmod 600 private")
    before = access(each.source)
    script = f"""setfacl -b shared; echo 1 >new; echo 2 | tee -a shared private; ln -f wide private; chmod 660 shared
        for f in shared new; do setfacl -n -m g:{each.gid}:rw,m::rw $f; setfattr -n user.planted -v 1 $f; done"""
    apply(each, script, mode)
    after = access(each.source)
    assert after["shared"] == before["shared"]
    assert after["new"] == ("0o100644", each.gid, {})
    assert after["private"] == ("0o100600", each.gid, {})


def test_an_acl_that_a_command_sets_gives_the_group_nothing(box):
    box.host("mkdir -m 700 d; echo 1 >f; chmod 600 f")
    apply(box, f"echo 1 >new; chmod 600 new; setfacl -m u:{box.uid}:rw f new d", "overlay")
    assert box.host("stat -c %a f new d").stdout.split() == ["600", "600", "700"]


def test_new_content_does_not_inherit_a_files_capabilities(box):
    if os.geteuid() != 0:
        pytest.skip("only root can give a file capabilities")
    file = box.write("tool", "old")
    os.setxattr(file, "security.capability", bytes.fromhex("0100000200040000" + "00" * 12))
    os.setxattr(file, "user.note", b"kept")
    apply(box, "echo new >t; mv t tool")
    assert (file.read_text(), os.listxattr(file)) == ("new\n", ["user.note"])


def test_a_group_that_cannot_be_kept_leaves_its_rights_to_no_other(box):
    if os.geteuid() != 0:
        pytest.skip("only root can give a file a group that its owner is not in")
    file = box.write("f", "old", 0o664)
    os.chown(file, -1, 1)
    apply(box, "echo new >f")
    assert access(box.source) == {"f": ("0o100644", box.gid, {})}


def test_files_of_the_callers_other_groups_are_writable(each):
    twin = set_up_twice(each, f"mkdir -p a/b/d; echo 1 >a/b/f; chgrp {other_group(each)} a/b/f a/b/d")
    script = "echo 2 >>a/b/f; echo 3 >a/b/d/new"
    each.host(script, cwd=twin)
    result = apply(each, script)
    assert access(each.source) == access(twin)
    assert (each.source / "a/b/f").read_text() == "1\n2\n"
    is_copy = each.call("workspace.get", workspace=each.workspace)["mode"] == "copy"
    assert is_copy == (each.daemon.owner.uid != 0) == ("other groups" in " ".join(result["warnings"]))


def test_an_overlay_that_is_asked_for_says_what_it_cannot_write(own_box):
    box = own_box("rootless")
    box.host(f"echo 1 >f; chgrp {other_group(box)} f")
    result = apply(box, "cat f >g", "overlay")
    assert "f has one of your other groups" in result["warnings"][0]
    assert "--mode copy" in result["warnings"][0]


@pytest.mark.parametrize("mode", ["overlay", "copy"])
def test_chown_answers_as_on_the_host(each, mode):
    if each.uid == 0:
        pytest.skip("on the host root may give files away")
    twin = set_up_twice(each, ":")
    group = other_group(each)
    script = f"""echo 1 >f; echo 1 >g; ln -s f link
        for call in 'chown 0 f' 'chown 0:0 f' 'chgrp 0 f' 'chown 65534 f' 'chgrp 65534 f' 'chown -h 1 link' \\
            'chown {each.uid}:{each.gid} f' 'chown {each.uid}:0 f' 'chgrp {group} g' 'cp -p /etc/passwd copy' \\
            'fakeroot chown 1:1 f'; do $call 2>&1 && echo "$call"; done
        python3 -c 'import os; os.chown("missing", 0, 0)' 2>&1 | tail -n1
        python3 -c 'import os; os.fchown(os.open("f", os.O_RDONLY), 0, 0)' 2>&1 | tail -n1"""
    expected = each.host(script, cwd=twin).stdout
    assert apply(each, f"set +e; {script}", mode)["stdout"] == expected
    assert access(each.source) == access(twin)
