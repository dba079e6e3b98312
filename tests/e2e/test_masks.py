"""Masks as a command meets them. test_mask_index.py has what gets masked, and when."""

import contextlib
import hashlib

import pytest

from harness import RpcError, snapshot

SECRET = "s3cr3t-value"
MODES = ["overlay", "copy", "direct"]
COMMIT = "git init -q; git add -A; git commit -qm first"


def masks(**modes):
    return {"masks": [{"pattern": pattern, "mode": mode} for mode, pattern in modes.items()]}


def test_secrets_are_unreadable_by_any_name(each):
    each.write("deep/er/.env", f"A={SECRET}")
    each.write(".aws/credentials", SECRET)
    each.host("ln -s deep/er/.env soft; ln deep/er/.env hard; ln .aws/credentials deep/hard; ln -s nowhere .env.old")
    before = snapshot(each.source)
    script = f"grep -Rls {SECRET} .; cat soft hard {each.source}/deep/../deep/er/.env; ls -A"

    run = each.run(script)
    assert run["stdout"] == "deep\nsoft\n"
    assert (run["changes"], snapshot(each.source)) == ([], before)
    assert each.run(script, policy={"unmask": [".env", ".aws"]})["stdout"].count(SECRET) == 3


@pytest.mark.parametrize("mode", MODES)
def test_each_mask_mode_shows_its_stand_in(box, mode):
    for name in ("a.empty", "dir.empty/file", "a.ro"):
        box.write(name, SECRET)
    box.write("app.conf", f"# {SECRET}\nexport TOKEN='{SECRET}'\nPORT=80\n", mode=0o640)
    box.host("ln -s nowhere link.empty")
    before = snapshot(box.source)
    policy = masks(empty="*.empty", placeholder="*.conf", readonly="*.ro")

    script = "cat a.empty link.empty; ls dir.empty; cat app.conf; stat -c %a app.conf; cat a.ro; echo x >a.ro"
    run = box.run(script, policy=policy, mode=mode)
    assert run["stdout"] == f"export TOKEN=sandboxd-placeholder\nPORT=sandboxd-placeholder\n640\n{SECRET}"
    assert "Read-only" in run["stderr"]
    assert snapshot(box.source) == before


def test_a_placeholder_follows_the_file(box):
    file = box.write(".env", "A=1\n")
    assert box.run("cut -d= -f1 .env", policy=masks(placeholder=".env"))["stdout"] == "A\n"
    file.write_text("B=2\n")
    assert box.run("cut -d= -f1 .env")["stdout"] == "B\n"


@pytest.mark.parametrize("mode", MODES)
def test_a_secret_added_between_runs_is_masked(box, mode):
    assert box.run("ls -A", mode=mode)["stdout"] == ""
    box.write("new/.env", SECRET)
    assert box.run("cat new/.env", mode=mode)["stdout"] == ""


def test_five_thousand_masks_work(box):
    box.host(f"mkdir d{{1..50}}; for f in d{{1..50}}/{{1..100}}.env; do echo {SECRET} >$f; done; touch d7/plain")
    assert box.run("find . -type f")["stdout"] == "./d7/plain\n"


def test_parents_of_masks_keep_their_modes(box):
    box.write("a/b/.env", SECRET)
    box.host("chmod 750 a; chmod 555 a/b")
    assert box.run("stat -c %a a a/b")["stdout"] == "750\n555\n"
    box.host("chmod 700 a/b")
    assert box.run("stat -c %a a a/b")["stdout"] == "750\n700\n"


def test_protected_paths_are_read_only_and_keep_their_secrets(box):
    box.write("vendor/lib.c", "code")
    box.write("vendor/.env", SECRET)
    script = "cat vendor/lib.c vendor/.env; echo x >vendor/lib.c || echo x >vendor/new || rm -r vendor || echo ' kept'"
    for policy in ({"filesystem": {"protect": ["vendor/**"]}}, masks(readonly="vendor")):
        assert box.run(script, policy=policy)["stdout"] == "code kept\n"
    assert box.run(script, policy={})["stdout"] == "code"


def test_a_tracked_secret_stays_visible_with_a_warning(box):
    box.write(".env", "A=shared")
    box.host(COMMIT)
    box.write(".env.local", SECRET)
    box.host("echo .env.local >.git/info/exclude")
    run = box.run("cat .env .env.local; git status --short")
    assert run["stdout"] == "A=shared"
    assert any(warning.startswith(".env: not masked") for warning in run["warnings"])


@pytest.mark.parametrize("mode", ["overlay", "copy"])
@pytest.mark.parametrize("mask", ["hide", "placeholder"])
def test_git_sees_nothing_amiss_when_a_tracked_file_is_masked(box, mode, mask):
    box.write("config/keys", f"A={SECRET}\n")
    box.write("code", "one\n")
    box.host(COMMIT)
    script = f"grep -r {SECRET} config; git status --short; echo two >>code; git add -A; git commit -qam second"
    run = box.run(script, policy=masks(**{mask: "keys"}), mode=mode)
    assert (run["stdout"], run["exit_code"]) == ("", 0)

    box.call("workspace.apply", workspace=run["workspace"])
    assert box.host("git show --name-only --format=%s").stdout.split() == ["second", "code"]
    assert box.host("git ls-files -v; git status --short").stdout == "H code\nH config/keys\n"


@pytest.mark.parametrize("version", [2, 3, 4])
def test_the_marked_index_is_sound_in_every_version_and_is_no_change(box, version):
    long_path = "a/" + "x" * 200
    for name in (long_path, "b/keys", "c", "nested/keys"):
        box.write(name, SECRET)
    box.host(f"(cd nested; {COMMIT}); git init -q; git add a b c; git commit -qm first; echo nested >.git/info/exclude")
    box.host(f"git update-index --index-version {version}" + "; git update-index --skip-worktree a/*" * (version > 2))
    script = "git status --short; git -C nested status --short; git fsck 2>&1; git ls-files -v b c"
    run = box.run(script, policy=masks(hide="keys"))
    assert (run["stdout"], run["changes"]) == ("h b/keys\nH c\n", [])

    box.host("git rm -q c; git commit -qm second")
    assert box.run(script)["stdout"] == "h b/keys\n"


def test_an_index_with_a_deeply_nested_tree_cache_is_still_read(box):
    box.write(".env", "A=shared")
    box.host("git init -q; git add .env")
    index = box.source / ".git/index"
    tree = b"\0-1 1\n" + b"a\0-1 1\n" * 200_000 + b"a\0-1 0\n"
    content = index.read_bytes()[:-20] + b"TREE" + len(tree).to_bytes(4, "big") + tree
    index.write_bytes(content + hashlib.sha1(content, usedforsecurity=False).digest())
    box.write(".env.local", SECRET)
    assert box.run("cat .env .env.local")["stdout"] == "A=shared"


def test_adding_a_name_to_the_index_reveals_nothing(box):
    box.write("code")
    box.host(COMMIT)
    box.write(".env", SECRET)
    box.host("git update-index --add --cacheinfo 100644,$(git hash-object -w code),.env")
    run = box.run("cat .env")
    assert run["stdout"] == ""
    assert any("holds what git does not" in warning for warning in run["warnings"])


@pytest.mark.parametrize("mode", ["overlay", "copy"])
@pytest.mark.parametrize("mask", ["hide", "empty"])
def test_apply_leaves_a_masked_file_and_its_hard_link_whole(box, mode, mask):
    for script in ("echo x >config/key; echo x >twin", "rm -rf config twin"):
        secret = box.write("config/key", SECRET)
        box.host("ln -f config/key twin")
        run = box.run(script, policy=masks(**{mask: "key"}), mode=mode)
        assert "echo" not in script or {denial["target"] for denial in run["denials"]} == {"config/key", "twin"}
        with contextlib.suppress(RpcError):
            box.call("workspace.apply", workspace=run["workspace"], force=True)
        assert (secret.read_text(), (box.source / "twin").read_text()) == (SECRET, SECRET)
        box.call("workspace.discard", workspace=run["workspace"])
