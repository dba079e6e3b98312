"""A change is sensitive wherever the host's configuration and links would lead git, or another tool, to run it."""

import pytest
from live_tools import REPOSITORY

from harness import RpcError

HOOK = "mkdir -p $(dirname {0}); printf '#!/bin/sh\\ntouch ~/ran\\n' >{0}; chmod +x {0}"
# What the host has set up, and the file that git then runs on a checkout.
HOOKS = {
    "a relative hooksPath": ("git config core.hooksPath tools", "tools/post-checkout"),
    "an absolute one": ("git config core.hooksPath $PWD/a/tools/", "a/tools/post-checkout"),
    "the top itself": ("git config core.hooksPath $PWD", "post-checkout"),
    "odd spelling": ("""printf '[CORE] HOOKSPATH = "./t\\\\\\no"ols # x\\n' >>.git/config""", "tools/post-checkout"),
    "the user's": ("git config --global core.hooksPath tools", "tools/post-checkout"),
    "through the home": ("ln -s $PWD ~/p; git config core.hooksPath '~/p/tools'", "tools/post-checkout"),
    "included": ("git config -f shared core.hooksPath tools; git config include.path ../shared", "tools/post-checkout"),
    "included on a branch": (
        "git config -f .git/more core.hooksPath tools; git config includeIf.onbranch:side.path more",
        "tools/post-checkout",
    ),
    "the worktree's": (
        "git config extensions.worktreeConfig true; git config --worktree core.hooksPath tools",
        "tools/post-checkout",
    ),
    "a linked directory": ("rm -r .git/hooks; ln -s ../tools .git/hooks", "tools/post-checkout"),
    "a linked hook": ("ln -s ../../scripts/on-checkout .git/hooks/post-checkout", "scripts/on-checkout"),
    "two links": ("git config core.hooksPath one; ln -s two one; ln -s a/tools two", "a/tools/post-checkout"),
}


def sensitive(run):
    return {change["path"] for change in run["changes"] if change["sensitive"]}


@pytest.mark.parametrize("case", HOOKS)
def test_a_hook_is_sensitive_wherever_git_would_find_it(box, case):
    setup, hook = HOOKS[case]
    box.host(f"{REPOSITORY}; {setup}")
    assert sensitive(box.run(f"{HOOK.format(hook)}; mkdir -p other; touch other/post-checkout main.c")) == {hook}
    with pytest.raises(RpcError) as refusal:
        box.call("workspace.apply", workspace=box.workspace)
    assert (refusal.value.kind, refusal.value.data["paths"]) == ("policy_denied", [hook])

    box.sbxctl("apply", "--allow-sensitive")
    box.host("git checkout -qb side; git checkout -q")
    assert (box.home / "ran").exists()


@pytest.mark.parametrize(
    ("setup", "work", "expected"),
    [
        ("git config include.path ../conf/git", "mkdir conf; touch conf/git conf/other", "conf/git"),
        ("git config core.hooksPath a/tools", "ln -s elsewhere a", "a"),
        ("git config core.hooksPath one; ln -s two one; ln -s three two", "ln -sfn four two", "two"),
        ("ln -s env/rc .envrc", "mkdir env; touch env/rc env/other", "env/rc"),
        ("mkdir .github; ln -s ../ci .github/workflows", "mkdir ci; touch ci/w.yml", "ci/w.yml"),
        ("git init -q lib; git -C lib config core.hooksPath h", "mkdir h lib/h; touch h/x lib/h/x", "lib/h/x"),
        ("git config core.hooksPath tools", "git config --unset core.hooksPath; mkdir tools; touch tools/x", "tools/x"),
        ("mkdir .claude; ln -s ../agent.json .claude/settings.json", "touch agent.json other", "agent.json"),
        ("git init -q lib; git -C lib config include.path more", "touch lib/.git/{more,other}", "lib/.git/more"),
        ("git config include.path config", "touch .envrc other", ".envrc"),
    ],
)
def test_so_is_whatever_else_the_host_leads_to(box, setup, work, expected):
    box.host(f"{REPOSITORY}; {setup}")
    assert sensitive(box.run(work)) - {".git/config"} == {expected}
