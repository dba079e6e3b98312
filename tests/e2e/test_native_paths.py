"""What a command sees under backend `native`: its home, the policy's paths, and masks that are mounts."""

import pytest

from harness import snapshot, wait_for

STORES = [
    ".ssh/id_ed25519",
    ".aws/credentials",
    ".config/gh/hosts.yml",
    ".cargo/credentials.toml",
    ".docker/config.json",
    ".claude/.credentials.json",
    ".bash_history",
    ".odd_tool_history",
    "Documents/taxes",
]
VISIBLE = [".gitconfig", ".config/tool/settings", ".cargo/config.toml"]


def fill_home(box):
    for path in STORES:
        box.write(box.home / path, "hunter2\n")
    for path in VISIBLE:
        box.write(box.home / path, "# plain\n")


def readable(box, **params):
    """The names under the home that hold either text."""
    return set(box.run("cd; grep -rlsE 'hunter2|plain' . | cut -c3-", **params)["stdout"].split())


def filesystem(**keys):
    return {"filesystem": {key: value if key == "home" else [str(v) for v in value] for key, value in keys.items()}}


def hold(box):
    """Keeps the workspace mounted, so that later runs join it."""
    run = box.run("touch /tmp/held; sleep 600", detach=True)
    wait_for(lambda: box.run("[ -e /tmp/held ]")["exit_code"] == 0)
    return run["run"]


def test_the_home_shows_settings_and_hides_credentials_and_documents(each):
    fill_home(each)
    assert readable(each) == set(VISIBLE)


def test_writes_to_the_home_last_with_the_workspace_and_never_reach_the_host(each):
    fill_home(each)
    before = snapshot(each.home)
    each.run("cd; echo mine >.gitconfig; mkdir .ssh && echo mine >.ssh/config; mv .config .moved; rm -r .cargo")
    assert each.run("cd; cat .gitconfig .ssh/*; ls .moved")["stdout"] == "mine\nmine\ntool\n"
    assert each.run("cat ~/.gitconfig", name="other")["stdout"] == "# plain\n"
    assert snapshot(each.home) == before


def test_a_credential_store_behind_a_link_is_hidden_at_its_target(box):
    box.write(box.home / ".dotfiles/ssh/key", "hunter2")
    box.write(box.home / ".dotfiles/config/gh/hosts.yml", "hunter2")
    box.write(box.home / ".dotfiles/vimrc", "plain")
    box.host("cd; ln -s .dotfiles/ssh .ssh; ln -s .dotfiles/config .config; ln -s /dev/null .bash_history")
    assert readable(box) == {".dotfiles/vimrc"}
    assert box.run("echo >/dev/null")["exit_code"] == 0


def test_a_git_identity_that_links_into_a_hidden_directory_is_shown_alone(box):
    box.write(box.home / "dotfiles/gitconfig", "# plain\n")
    box.write(box.home / "dotfiles/tokens", "hunter2")
    box.host("ln -s dotfiles/gitconfig ~/.gitconfig")
    assert box.run("cat ~/.gitconfig; ls ~/dotfiles")["stdout"] == "# plain\ngitconfig\n"


def test_a_home_that_cannot_be_a_layer_is_read_only_with_private_caches(own_box):
    box = own_box(env={"SANDBOXD_TEST_NO_HOME_OVERLAY": "1"})
    fill_home(box)
    box.write(box.home / ".cache/old")
    before = snapshot(box.home)
    assert readable(box) == set(VISIBLE)
    run = box.run("cd; echo >>.gitconfig || echo refused; mkdir -p .cache/tool && echo made")
    assert run["stdout"] == "refused\nmade\n"
    assert any("read-only" in warning for warning in run["warnings"])
    assert snapshot(box.home) == before


def test_an_empty_home_shows_nothing_and_is_writable(each):
    fill_home(each)
    assert each.run("ls -A ~; touch ~/new && ls ~", policy=filesystem(home="empty"))["stdout"] == "new\n"


@pytest.mark.parametrize("home", ["/", "/tmp", "/no/such/home"])
def test_a_caller_with_no_usable_home_gets_a_private_one(box, home):
    run = box.run("touch ~/new && ls -A ~", inherit_env={**box.env, "HOME": home})
    assert run["stdout"] == "new\n"


def test_a_path_above_the_credentials_does_not_reveal_them_but_naming_one_does(each):
    fill_home(each)
    assert readable(each, policy=filesystem(read=["~"])) == {*VISIBLE, "Documents/taxes"}
    assert readable(each, policy=filesystem(write=["~/.config"])) == set(VISIBLE)
    assert readable(each, policy=filesystem(read=["~/.aws"])) == {*VISIBLE, ".aws/credentials"}
    each.write(each.home / ".ssh/known_hosts", "plain")
    run = each.run("cat ~/.ssh/known_hosts ~/.ssh/id_ed25519", policy=filesystem(read=["~", "~/.ssh/known_hosts"]))
    assert run["stdout"] == "plain"


def test_read_write_and_hide_nest_and_the_deeper_one_counts(each):
    for name in ("read", "out/written", "out/frozen/file", "out/hidden/file", "hidden"):
        each.write(each.scratch / name, "old\n")
    out = each.scratch / "out"
    policy = filesystem(
        read=[each.scratch, out / "frozen"], write=[out], hide=[out / "hidden", each.scratch / "hidden"]
    )
    script = "for f in read out/written out/frozen/file out/hidden/file hidden; do cat $f; echo new >$f; done"
    run = each.run(script, policy=policy, cwd=str(each.scratch))
    assert run["stdout"] == "old\n" * 3
    assert each.host(f"cd {each.scratch}; grep -rl new").stdout == "out/written\n"
    assert run["audit"]["full"]


def test_a_path_through_a_link_works_and_a_missing_one_is_a_warning(box):
    box.write(box.scratch / "real/file", "plain")
    box.host(f"ln -s real {box.scratch}/link")
    run = box.run(f"cat {box.scratch}/link/file", policy=filesystem(read=[box.scratch / "link", box.scratch / "gone"]))
    assert run["stdout"] == "plain"
    assert any("gone" in warning for warning in run["warnings"])


def test_the_source_stays_staged_and_masked_under_a_writable_parent(box):
    box.write(".env", "hunter2")
    box.write("out/.env", "hunter2")
    policy = filesystem(write=[box.directory, box.source, box.source / "out"])
    run = box.run("cat .env out/.env; touch staged out/direct", policy=policy)
    assert "hunter2" not in run["stdout"]
    assert set(snapshot(box.source)) == {b".env", b"out", b"out/.env", b"out/direct"}


def test_what_is_hidden_in_a_writable_path_cannot_be_carried_to_another_name(each):
    fill_home(each)
    each.write("out/deep/key", "hunter2")
    policy = {**filesystem(write=["~", each.source / "out"]), "masks": [{"pattern": "/out/deep/key", "mode": "hide"}]}
    each.run("mv -T ~/.config ~/moved; mv -T out/deep out/moved; touch ~/.config/new out/deep/new", policy=policy)
    assert each.run("grep -rls hunter2 ~/.config ~/moved out")["stdout"] == ""
    each.host("ls ~/.config/{new,gh/hosts.yml} out/deep/{new,key}")


def test_the_source_and_what_is_hidden_cannot_be_moved_through_a_writable_parent(box):
    source = box.write(box.scratch / "org/project/.env", "hunter2").parent
    key = box.write(box.scratch / "a/b/key", "hunter2")
    before = snapshot(box.scratch)
    policy = filesystem(write=[box.scratch], read=[key.parent], hide=[key])
    script = f"cd {box.scratch}; mv -T org old; mv -T a z"
    box.run(script, source=source, policy=policy)
    assert snapshot(box.scratch) == before
    box.host(script)


def test_hiding_a_file_leaves_its_directory_protected(box):
    key = box.write("vendor/a/key", "hunter2")
    run = box.run(f"cat {key}; touch vendor/a/new", mode="direct", policy=filesystem(protect=["vendor/"], hide=[key]))
    assert (run["stdout"], run["exit_code"]) == ("", 1)
    assert not (box.source / "vendor/a/new").exists()


def test_a_shell_does_not_see_credentials_that_were_made_after_it_opened(each):
    each.write(each.home / ".config/tool/settings", "plain")
    each.call("workspace.set_policy", workspace=each.workspace, policy=filesystem(hide=["~/.later"]))
    shell = each.call("shell.open", workspace=each.workspace, inherit_env=each.env)["shell"]
    script = "cd; grep -rlsE 'hunter2|plain' ."
    each.call("shell.exec", shell=shell, command=script)
    for path in (".config/gh/hosts.yml", ".cargo/credentials.toml", ".later", "document"):
        each.write(each.home / path, "hunter2")
    assert each.call("shell.exec", shell=shell, command=script)["stdout"] == "./.config/tool/settings\n"


def test_credentials_are_hidden_where_a_variable_has_moved_them(box):
    box.write(box.home / ".xdg/gh/hosts.yml", "hunter2")
    box.write(box.home / ".xdg/tool", "plain")
    assert readable(box, inherit_env={**box.env, "XDG_CONFIG_HOME": str(box.home / ".xdg")}) == {".xdg/tool"}


def test_a_home_that_holds_the_daemons_state_is_still_an_overlay(own_box):
    box = own_box("rootless")
    home = box.daemon.state_dir.parent
    box.write(home / ".settings", "plain\n")
    env = {**box.env, "HOME": str(home), "PATH": f"{box.env['PATH']}:{box.daemon.state_dir}"}
    run = box.run(f"echo more >>~/.settings; cat ~/.settings; ls {box.daemon.state_dir}", inherit_env=env)
    assert (run["stdout"], run["warnings"], run["audit"]["full"]) == ("plain\nmore\n", [], True)


def test_a_protected_path_cannot_be_changed_or_moved_from_under_its_parents(each):
    each.write("a/b/protected", "old\n")
    each.write("a/b/free")
    each.run("touch a/b/free")
    attempts = ["echo new >a/b/protected", "rm a/b/protected", "mv a/b/protected x", "mv a/b a/c", "mv a z"]
    script = "".join(f"{attempt} && echo done; " for attempt in attempts) + "cat a/b/protected"
    assert each.run(script, policy=filesystem(protect=["a/b/protected"]))["stdout"] == "old\n"
    assert each.run("ln a/b/free linked && mv linked a/b/back")["exit_code"] == 0


def test_five_thousand_protected_files(box):
    box.host("mkdir {1..50} && touch {1..50}/{1..100}.lock")
    run = box.run("find . -name '*.lock' ! -writable | wc -l; touch 1/new", policy=filesystem(protect=["*.lock"]))
    assert (run["stdout"], run["exit_code"]) == ("5000\n", 0)


def test_masks_in_mode_direct_create_nothing_and_cover_links(each):
    each.write("app/.env", "hunter2")
    each.write(each.scratch / "real", "hunter2")
    each.host(f"ln -s {each.scratch}/real .env; ln -s nowhere .env.local; ln -s app/.env alias")
    before = snapshot(each.source)
    run = each.run("cat .env .env.local alias app/.env; rm -f .env; echo x >app/.env; mv app b", mode="direct")
    assert "hunter2" not in run["stdout"]
    assert snapshot(each.source) == before


def test_a_run_that_joins_sees_nothing_that_the_home_has_gained(each):
    fill_home(each)
    hold(each)
    for path in ("new-document", ".netrc", ".config/gcloud/key"):
        each.write(each.home / path, "hunter2")
    assert readable(each) == set(VISIBLE)


def test_a_session_outlives_its_first_run(each):
    first = hold(each)
    each.run("until [ -e /tmp/go ]; do sleep 0.02; done; echo second >>log; sleep 600", detach=True)
    each.call("run.cancel", run=first)
    run = each.run("echo third >log; touch /tmp/go; until grep -q second log; do sleep 0.02; done; cat log")
    assert run["stdout"] == "third\nsecond\n"
    assert each.run("grep -lx sleep /proc/[0-9]*/comm")["stdout"] == ""
