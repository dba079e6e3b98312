"""Ignored files, by the host's rules: git is the yardstick. They fold for people, and stay exact for programs."""

import json
import shlex

import pytest
from live_tools import REPOSITORY

from harness import RpcError
from harness.terminal import Terminal

RULES = {
    ".gitignore": "\ufeff*.log\r\n!keep.log\r\n/top\r\nbuild/\r\n!build/wanted\r\n# comment\r\n\\#hash\r\nspaced  \r\n"
    "[unclosed\r\n/\r\n./dotted\r\ndoc/**/*.pdf\r\nout/*\r\n!out/kept\r\n!from-exclude.not\r\n",
    "sub/.gitignore": "!sub.log\n/only-here\n",
    ".git/info/exclude": "from-exclude*\n!from-user.not\n",
}
PATHS = [
    *["a.log", "keep.log", "x/a.log", "sub/sub.log", "sub/a.log", "subx/sub.log", "top", "x/top", "build/o"],
    *["build/wanted", "x/build/d/o", "y/build", "# comment", "#hash", "spaced", "[unclosed", "dotted", "doc/a/b.pdf"],
    *["b.pdf", "out/o", "out/kept", "sub/only-here", "sub/d/only-here", "only-here", "from-exclude"],
    *["from-exclude.not", "from-user", "from-user.not", "plain"],
]
INSTALL = """
mkdir -p node_modules/{a,b}/lib src/__pycache__; touch node_modules/{a,b}/lib/{1..600}.js src/__pycache__/m.pyc 1.o 2.o
echo packaged >node_modules/a/index.js; echo hostile >node_modules/a/.envrc; echo edit >>src/main.c
"""


def listed(box, **params):
    changes = box.call("workspace.changes", workspace=box.workspace, limit=10000, **params)["changes"]
    return {change["path"]: change for change in changes if change["kind"] == "file"}


def ignored(box):
    return {path for path, change in listed(box).items() if change["ignored"]}


def create(paths):
    return "\n".join(f'mkdir -p "$(dirname {word})"; echo {word} >{word}' for word in map(shlex.quote, paths))


@pytest.mark.parametrize("user_rules", [".config/git/ignore", "rules"])
def test_a_change_is_ignored_where_git_says_so(box, user_rules):
    box.host(REPOSITORY)
    for name, text in RULES.items():
        box.write(name, text)
    box.write(box.home / user_rules, "from-user*\n")
    if user_rules == "rules":
        box.write(box.home / "included", '[Core]\n\tExcludesFile = "~/rules" ; a comment\n')
        box.write(box.home / ".gitconfig", "[INCLUDE]\npath = included\n")
    run = box.run(create(PATHS))
    assert set(listed(box)) == set(PATHS)
    found = ignored(box)
    assert found == {change["path"] for change in run["changes"] if change["ignored"] and change["kind"] == "file"}

    box.sbxctl("apply")
    assert found == set(box.host("git ls-files -z --others --ignored --exclude-standard").stdout.split("\0")[:-1])
    assert 10 < len(found) < len(PATHS) - 10


def test_a_command_cannot_hide_its_changes(box):
    box.host(f"echo '*.log' >.gitignore; echo 1 >tracked.log; echo 2 >plain; git init -q; git add -f .; {REPOSITORY}")
    box.host("echo 3 >untracked.log")
    box.run("echo '*' | tee -a .gitignore >.git/info/exclude; echo x | tee new >>tracked.log; rm untracked.log")
    box.run("mv plain plain.log")
    assert ignored(box) == {"untracked.log"}


@pytest.mark.parametrize(("rules", "expected"), [("*.log", {"a.log"}), ("*", set())])
def test_a_repository_above_the_source_counts_unless_it_ignores_the_source(box, rules, expected):
    source = box.caller.make_directory(box.source / "packages/app")
    box.host(f"{REPOSITORY}; echo '{rules}' >.gitignore")
    run = box.run("touch a.log main.c", source=source)
    assert {change["path"] for change in run["changes"] if change["ignored"]} == expected


def test_what_an_inner_repository_may_track_is_not_ignored(box):
    box.host(f"echo build/ >.gitignore; {REPOSITORY}; mkdir -p lib/build; cd lib; echo 1 >build/gen.py; {REPOSITORY}")
    box.run("echo 2 >lib/build/gen.py")
    assert (set(listed(box)), ignored(box)) == ({"lib/build/gen.py"}, set())


def test_a_stray_git_directory_above_the_source_counts_for_nothing(box):
    source = box.caller.make_directory(box.source / "app")
    box.host("mkdir .git; echo '*.c' >.gitignore")
    assert [change["ignored"] for change in box.run("touch main.c", source=source)["changes"]] == [False]


@pytest.mark.parametrize("way", ["ln -sf ../../.env .git/info/exclude", "git config core.excludesFile $PWD/.env"])
def test_a_masked_file_is_not_read_as_rules(box, way):
    box.host(f"{REPOSITORY}; echo PIN=4711 >.env; {way}")
    box.run("touch PIN=4711")
    assert (set(listed(box)), ignored(box)) == ({"PIN=4711"}, set())


def test_rules_beyond_the_limit_ignore_nothing(box):
    box.write(".gitignore", "*.log\n" + "# padding\n" * 500_000)
    assert [change["ignored"] for change in box.run("touch a.log")["changes"]] == [False]


def test_a_patch_whose_selection_changes_between_its_pages_is_refused(box):
    box.run("echo 1 >a.log; seq 900000 | tee b c >d")
    params = {"workspace": box.workspace, "ignored": False}
    cursor = box.call("workspace.diff", **params)["next_cursor"]
    box.write(".gitignore", "*.log\n")
    with pytest.raises(RpcError, match="earlier pages"):
        box.call("workspace.diff", cursor=cursor, **params)


def test_rules_in_a_pipe_block_nothing(box):
    box.host(f"{REPOSITORY}; git config include.path $PWD/.git/pipe; rm .git/info/exclude")
    box.host("mkfifo .git/pipe .git/info/exclude .gitignore")
    assert [change["ignored"] for change in box.run("touch new")["changes"]] == [False]


@pytest.fixture
def installed(box):
    box.host(f"printf 'node_modules/\\n__pycache__/\\n*.o\\n' >.gitignore; mkdir src; echo 1 >src/main.c; {REPOSITORY}")
    box.run(INSTALL)
    return box


def test_status_folds_them_but_not_what_is_sensitive(installed):
    assert installed.sbxctl("status").stdout.splitlines()[1:-1] == [
        "! A node_modules/a/.envrc  (sensitive)",
        "  M src/main.c",
        "  A ./  +2 files, ignored",
        "  A node_modules/  +1,201 files, ignored",
        "  A src/__pycache__/  +1 file, ignored",
    ]
    assert "  A 1.o  (ignored)" in installed.sbxctl("status", "--all").stdout.splitlines()
    assert installed.sbxctl("status", "--no-ignored").stdout.splitlines()[1:-1] == ["  M src/main.c"]
    assert len(json.loads(installed.sbxctl("status", "--json").stdout)["changes"]) == 1212


def test_a_diff_folds_them_only_on_a_terminal_and_only_if_no_path_is_named(installed):
    def on_terminal(*paths):
        with Terminal(installed, ["sbxctl", "diff", "--no-pager", *paths]) as terminal:
            assert terminal.wait() == 0
            return terminal.text

    shown = on_terminal()
    assert [word in shown for word in ("+edit", "+hostile", "+packaged", "1,201 files")] == [True, True, False, True]
    assert "+packaged" in on_terminal("node_modules/a/index.js")
    assert "+packaged" in installed.sbxctl("diff").stdout
    assert installed.sbxctl("diff", "--no-ignored").stdout == installed.sbxctl("diff", "src/main.c").stdout


def test_apply_and_export_take_them_unless_told_not_to(installed):
    installed.sbxctl("export", "--no-ignored", installed.scratch / "out")
    assert installed.host("find -type f", cwd=installed.scratch / "out").stdout == "./src/main.c\n"
    installed.sbxctl("apply", "--no-ignored")
    assert installed.host("git status --porcelain --ignored").stdout == " M src/main.c\n"
    assert len(ignored(installed)) == len(listed(installed)) == 1205
    installed.sbxctl("apply", "--allow-sensitive")
    assert (installed.source / "node_modules/a/index.js").exists()


def test_discard_refuses_the_filter_and_keeps_the_workspace(installed):
    with pytest.raises(RpcError, match="ignored"):
        installed.call("workspace.discard", workspace=installed.workspace, ignored=False)
    assert len(listed(installed)) == 1206


CACHES = {
    "both built it": ("echo agent >$f", "echo host >$f", "host\n"),
    "the host removed it": ("echo agent >$f", "rm -r $(dirname $f)", "agent\n"),
    "the workspace removed a file": ("rm $f", "echo host >$f", "host\n"),
    "the workspace removed it": ("rm -r $(dirname $f)", "echo host >$f; cp $f $f.new.pyc", ""),
}


@pytest.mark.parametrize("case", CACHES)
@pytest.mark.parametrize("file", ["pkg/__pycache__/m.pyc", ".pytest_cache/v/lastfailed"])
def test_a_cache_blocks_no_apply(box, case, file):
    ours, theirs, expected = CACHES[case]
    box.write(file, "old\n")
    box.run(f"f={file}; {ours}; echo work >work")
    box.host(f"f={file}; {theirs}")
    box.sbxctl("apply")
    assert box.host(f"cat work {file}", check=False).stdout == f"work\n{expected}"
    assert listed(box) == {}


def test_a_link_that_the_host_put_in_a_caches_place_is_a_conflict(box):
    box.write(".mypy_cache/a", "old\n")
    box.run("echo agent >.mypy_cache/a")
    box.host("mv .mypy_cache ~/cache; ln -s ~/cache .mypy_cache")
    assert box.sbxctl("apply", check=False).returncode == 3


@pytest.mark.parametrize("file", ["dev.db", "__pycache__/notes.txt"])
def test_an_ignored_file_that_may_be_work_still_conflicts_and_is_not_folded(box, file):
    box.write(".gitignore", "*.db\n__pycache__\n")
    box.write(file, "old\n")
    box.run(f"echo agent >{file}")
    box.write(file, "host\n")
    assert box.sbxctl("apply", check=False).returncode == 3
    assert f"! M {file}  (conflict" in box.sbxctl("status").stdout
