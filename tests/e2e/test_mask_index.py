"""Which paths get masked, and that the answer keeps up with the host."""

import os
import random
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import wait_for

KEY = "-----BEGIN EC PRIVATE KEY-----\nAAAA\n-----END EC PRIVATE KEY-----\n"
CERTIFICATE = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"
COMMIT = "git init -q; git add -A; git commit -qm first"


def listing(box, policy="agent", **params):
    return box.call("policy.masks", **{"source": box.source, "policy": policy, "inherit_env": box.env, **params})


def masked(box, policy="agent", **params):
    return {mask["path"] for mask in listing(box, policy, **params)["masks"]}


def hiding(*patterns, **more):
    return {"preset": "none", "masks": [{"pattern": pattern} for pattern in patterns], **more}


def test_presets_mask_secrets_and_leave_their_look_alikes(box):
    secrets = {
        **dict.fromkeys([".env", "a/.env.production", "prod.env", "id_ed25519", "tls.key", "store.p12"], "x"),
        **dict.fromkeys([".netrc", ".git-credentials", ".pypirc", ".docker/config.json", "terraform.tfstate"], "x"),
        **dict.fromkeys(["server.pem", "deploy_key", "my-service-account.json"], CERTIFICATE + KEY),
        "web/.npmrc": "//registry.test/:_authToken=x",
        "web/.envrc": "export DATABASE_URL=postgres://u:p@db/",
    }
    harmless = {
        **dict.fromkeys([".env.example", ".env.local.sample", "example.env", "id_ed25519.pub", "env.py"], "x"),
        "build/test_key": "\x7fELF" + KEY,
        "cacert.pem": CERTIFICATE,
        "venv/.env/bin/python": "x",
        ".npmrc": "save-exact=true",
        ".envrc": "layout python",
        ".github/workflows/ci.yml": "x",
        ".mcp.json": "{}",
    }
    for path, content in {**secrets, **harmless, ".ssh/config": "x"}.items():
        box.write(path, content)
    assert masked(box) == {*secrets, ".ssh"}
    assert masked(box, "supply-chain") == {*secrets, ".ssh", ".npmrc", ".envrc", ".github", ".mcp.json"}
    assert masked(box, "none") == set()


def test_globs_agree_with_git(box):
    names = ["a", "b", "ab", "a.c", "[a]"]
    paths = [f"{top}/{middle}/{name}" for top in names[:3] for middle in names[:3] for name in names] + names[3:]
    for path in paths:
        box.write(path)
    box.host(f"git init -q {box.scratch}")
    parts = ["a", "b", "*", "**", "?", "a*", "*.c", "[ab]", "[!a]*", "\\[a]"]
    chance = random.Random(1)
    for _ in range(60):
        patterns = [
            chance.choice(["", "", "!"])
            + chance.choice(["", "/"])
            + "/".join(chance.choices(parts, k=chance.randint(1, 3)))
            + chance.choice(["", "", "/"])
            for _ in range(3)
        ]
        box.write(box.scratch / ".git/info/exclude", "\n".join(patterns))
        command = f"git --git-dir={box.scratch}/.git --work-tree=. ls-files --others --ignored --exclude-standard"
        found = masked(box, hiding(*patterns))
        ours = {path for path in paths if any(f"{path}/".startswith(f"{mask}/") for mask in found)}
        assert ours == set(box.host(command).stdout.splitlines()), patterns


def test_unmask_reaches_into_a_masked_directory(box):
    for path in ("vault/a", "vault/public/b", "vault/public/c", "vault/other/d"):
        box.write(path)
    assert masked(box, hiding("vault")) == {"vault"}
    assert masked(box, hiding("vault", unmask=["b"])) == {"vault/a", "vault/other", "vault/public/c"}


def test_a_hidden_path_inside_the_source_is_a_mask_that_nothing_lifts(box):
    source = box.write(box.home / "project/[a] */file").parent.parent
    box.write(source / "a b/file")
    box.write(source / "target")
    box.host(f"ln -s {source}/target {box.scratch}/link")
    policy = {"filesystem": {"hide": ["~/project/[a] *", f"{box.scratch}/link"]}, "unmask": ["*"]}
    assert masked(box, policy, source=source) == {"[a] *", "target"}


def test_a_read_only_mask_reveals_a_secret_only_by_name(box):
    box.write("config/.env")
    modes = {}
    for pattern in ("config/*", "config/.env"):
        found = listing(box, {"masks": [{"pattern": pattern, "mode": "readonly"}]})["masks"]
        modes[pattern] = {mask["path"]: mask["mode"] for mask in found}["config/.env"]
    assert modes == {"config/*": "hide", "config/.env": "readonly"}


def test_each_repository_answers_for_its_own_files(box):
    for directory in (box.source, box.source / "nested", box.scratch):
        box.write(directory / "tracked.env", "A=1\n")
    box.write("sub/.aws/config", "region\n")
    box.write("sub/tracked.env", "A=1\n")
    box.host(f"(cd nested; {COMMIT}); (cd {box.scratch}; {COMMIT}); git init -q; git add tracked.env sub")
    box.host(f"git -c protocol.file.allow=always submodule -q add {box.scratch} module")
    untracked = {"new.env", "nested/new.env", "module/new.env", "sub/.aws/credentials"}
    for path in untracked:
        box.write(path)
    assert masked(box) == untracked
    assert masked(box, source=box.source / "sub") == {".aws/credentials"}
    assert masked(box, hiding("/tracked.env")) == {"tracked.env"}

    box.host("git add new.env; git -C nested rm -q --cached tracked.env; echo B=2 >>module/tracked.env")
    assert masked(box) == untracked - {"new.env"} | {"nested/tracked.env", "module/tracked.env"}


def test_a_hostile_repository_runs_nothing_and_fails_closed(box):
    box.write(".env", "A=1")
    box.write("hook", f"#!/bin/sh\ntouch {box.scratch}/ran\n", mode=0o755)
    box.host(f"{COMMIT}; git config core.fsmonitor $PWD/hook")
    assert masked(box) == set()
    assert not (box.scratch / "ran").exists()
    box.host("git status")
    assert (box.scratch / "ran").exists()

    for damage in ("echo junk >.git/index", "rm .git/index; mkfifo .git/index"):
        box.host(damage)
        assert masked(box) == {".env"}
        assert "cannot be read" in listing(box)["warnings"][0]


def test_a_file_is_masked_once_it_holds_a_key_by_any_route(box):
    file = box.write("tls.pem", CERTIFICATE)
    os.link(file, box.scratch / "other-name")
    assert masked(box) == set()
    (box.scratch / "other-name").write_text(KEY)
    assert masked(box) == {"tls.pem"}
    file.write_text(CERTIFICATE)
    assert masked(box) == set()


def test_a_hard_link_is_masked_unless_the_file_is_empty(box):
    os.link(box.write(".env"), box.source / "index.js")
    assert masked(box) == {".env"}
    box.write(".env", "A=1")
    assert masked(box) == {".env", "index.js"}


def test_a_token_in_a_remote_gets_a_warning(box):
    box.host("git init -q; git remote add origin https://someone@git.test/a")
    assert listing(box)["warnings"] == []
    box.host("git remote set-url origin https://someone:hunter2@git.test/a")
    [warning] = listing(box)["warnings"]
    assert warning.startswith(".git/config: holds a password")
    assert masked(box) == set()


def test_a_directory_that_cannot_be_listed_is_hidden(box):
    box.write("closed/.env")
    box.host("chmod 300 closed")
    assert masked(box) == {"closed"}
    assert listing(box)["warnings"][0].startswith("closed: hidden")
    box.host("chmod 700 closed")
    assert masked(box) == {"closed/.env"}


def test_masks_come_in_pages(box):
    names = [b"a.env", b"b\xff.env", b"c.env"]
    for name in names:
        box.write(name)
    first = listing(box, limit=2)
    second = listing(box, limit=2, cursor=first["next_cursor"])
    assert [mask["path"] for mask in first["masks"] + second["masks"]] == [n.decode(errors="replace") for n in names]
    assert second["next_cursor"] is None


def change_at_random(box, chance, step):
    directories = [box.source, *sorted(path for path in box.source.rglob("*") if path.is_dir())]
    files = sorted(path for path in box.source.rglob("*") if path.is_file())
    target = chance.choice(directories) / chance.choice([f"{step}.env", f"{step}.txt"])
    moved = chance.choice(directories)
    action = chance.choice(["file", "file", "directory", "link", "rename", "unlink", "move", "replace"])
    if action == "directory":
        box.write(target.with_suffix("") / "inner/a.env", "x")
    elif action == "move" and moved not in target.parents:
        moved.rename(target.with_suffix(""))
    elif action == "replace" and moved != box.source:
        shutil.rmtree(moved)
        box.write(moved / "b.env", "x")
    elif files and action in ("link", "rename"):
        getattr(os, action)(chance.choice(files), target)
    elif files and action == "unlink":
        chance.choice(files).unlink()
    else:
        box.write(target, "x")


@pytest.mark.parametrize("watches", [None, "3", "0"])
def test_the_index_equals_a_fresh_walk_after_any_changes(own_box, watches):
    box = own_box(env={"SANDBOXD_TEST_MASK_WATCHES": watches} if watches else {})
    chance = random.Random(7)
    for step in range(160):
        change_at_random(box, chance, step)
        if chance.random() < 0.5:
            files = [path for path in box.source.rglob("*") if path.is_file()]
            secrets = {path.stat().st_ino for path in files if path.suffix == ".env"}
            expected = {str(path.relative_to(box.source)) for path in files if path.stat().st_ino in secrets}
            assert masked(box) == expected, step


def test_a_secret_is_found_after_events_were_lost(box):
    queue = int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())
    if queue > 100_000:
        pytest.skip("this host's inotify queue is too long to overflow")
    here, there = box.write("busy/a"), box.source / "busy/b"
    box.write("quiet/plain")
    assert masked(box) == set()
    for _ in range(queue // 2 + 1):
        here, there = here.rename(there), here
    box.write("quiet/.env")
    assert masked(box) == {"quiet/.env"}


def test_only_changed_directories_are_read_again(box):
    """A directory whose access time is not after its last change gets a new one from every listing."""
    directory = box.write("sub/plain").parent
    os.utime(directory, (0, 2**32))
    masked(box)
    listed_at = directory.stat().st_atime_ns
    if listed_at == 0:
        pytest.skip("this file system records no access times")
    box.write(".env")
    wait_for(lambda: box.write(box.scratch / "clock").stat().st_mtime_ns > listed_at)
    assert masked(box) == {".env"}
    assert directory.stat().st_atime_ns == listed_at
    os.listdir(directory)
    assert directory.stat().st_atime_ns > listed_at


def test_sources_stay_apart_when_there_are_more_than_the_cache_holds(box):
    def watch_one_source(number):
        source = box.write(f"{number}/plain").parent
        with box.connect() as connection:
            for count in range(1, 6):
                box.write(source / f"{count}.env")
                assert len(connection.call("policy.masks", source=source)["masks"]) == count

    with ThreadPoolExecutor(12) as pool:
        list(pool.map(watch_one_source, range(12)))
