"""A command writes git's files by hand. The host gets what the review showed, and loses nothing."""

import hashlib
import struct
import time
import zlib

import pytest
from git_tools import Project, commit
from live_tools import Live, Resident

from harness import RpcError

CI = ".github/workflows/ci.yml"
# Leaves in $evil a commit that changes the workflow, and that no ref names.
EVIL = f"""export GIT_INDEX_FILE=/tmp/index; git read-tree HEAD
    git update-index --cacheinfo 100644,$(echo evil | git hash-object -w --stdin),{CI}
    evil=$(git commit-tree -p HEAD -m evil $(git write-tree)); unset GIT_INDEX_FILE"""


@pytest.fixture
def project(box):
    project = Project(box)
    project.host(f"mkdir -p .github/workflows; {commit('ci', CI)}")
    return project


def put(path, data):
    return f"mkdir -p $(dirname {path}); printf '{''.join(f'{chr(92)}{byte:03o}' for byte in data)}' >{path}"


def forged_pack(name, content):
    """A script that adds a pack which gives the object `name` this content."""
    name = bytes.fromhex(name)
    stored = bytes([0x30 | len(content)]) + zlib.compress(content)
    pack = b"PACK" + struct.pack(">II", 2, 1) + stored
    pack += hashlib.sha1(pack).digest()
    fanout = b"".join(struct.pack(">I", first >= name[0]) for first in range(256))
    index = b"\xfftOc\0\0\0\2" + fanout + name + struct.pack(">II", zlib.crc32(stored), 12) + pack[-20:]
    index += hashlib.sha1(index).digest()
    return f"{put('.git/objects/pack/pack-0.pack', pack)}; {put('.git/objects/pack/pack-0.idx', index)}"


@pytest.mark.parametrize("how", [{}, {"branch": "w"}, {"force": True, "allow_sensitive": True}])
def test_a_pack_cannot_give_an_object_other_content(project, how):
    project.agent(f"{commit('work')}; {forged_pack(project.host(f'git rev-parse HEAD:{CI}').strip(), b'evil')}")
    assert project.agent(f"git show HEAD:{CI}") == "evil"
    assert "not what its name says" in project.refusal(**how).message
    assert project.host(f"git show HEAD:{CI}") == "ci\n"


def test_a_loose_object_cannot_take_the_name_of_one_to_come(project):
    name = project.host("echo later | git hash-object --stdin").strip()
    project.agent(put(f".git/objects/{name[:2]}/{name[2:]}", zlib.compress(b"blob 4\0evil")))
    assert "not what its name says" in project.refusal().message


@pytest.mark.parametrize(
    ("script", "exclude"),
    [
        ("rm -f .git/objects/pack/*", []),
        ("rm -rf .git/objects", []),
        ("rm -rf .git/objects; touch .git/objects", []),
        (f"{commit('work')}; git gc -q", ["*.pack"]),
        ("git gc -q; cp .git/objects/pack/*.idx .git/objects/pack/pack-0.idx; rm -f .git/objects/pack/*.pack", []),
    ],
)
def test_the_host_loses_no_object(project, script, exclude):
    project.host(f"git gc -q; {commit('loose')}")
    project.agent(script)
    if exclude:
        assert project.refusal(exclude=exclude).kind == "conflict"
    else:
        assert "were kept" in str(project.call("apply")["warnings"])
    assert project.log() == ["loose", "ci", "first"]
    project.host("git fsck --no-dangling")


def test_a_repack_is_followed_without_what_git_derives_from_it(project):
    project.host("for n in $(seq 60); do seq $n 300 >a; git commit -qam $n; done")
    project.agent("git -c repack.writeBitmaps=true gc -q; ls .git/objects/info/commit-graph .git/objects/pack/*.bitmap")
    assert not project.call("apply").get("warnings")
    assert sorted(project.host("find .git/objects -type f | sed 's/.*[./]//'").split()) == ["idx", "pack", "packs"]
    project.check()


@pytest.mark.parametrize(
    "script",
    [
        "echo $evil >.git/EVIL; git symbolic-ref refs/heads/feat EVIL",
        "echo $evil >.git/EVIL; git symbolic-ref refs/replace/$(git rev-parse HEAD) EVIL",
        "git symbolic-ref refs/replace/$(git rev-parse HEAD) refs/heads/main",
        "echo $evil >.git/MERGE_AUTOSTASH",
        "echo $evil >.git/MERGE_HEAD",
        "mkdir .git/rebase-apply; echo $evil >.git/rebase-apply/autostash",
        "git rev-parse HEAD >.git/shallow",
        "rm .git/HEAD",
        "echo $(git rev-parse main)x >.git/refs/heads/main",
        "git update-ref HEAD $(git commit-tree -p HEAD -p HEAD~ -m merge HEAD~^{tree})",
        "git update-ref HEAD $(git commit-tree -p HEAD~ -p HEAD -m merge HEAD~^{tree})",
        f"git rm -q --cached {CI}",
        "echo $evil >.git/EVIL; ln -s ../../EVIL .git/refs/heads/feat",
        "file=$(git rev-parse HEAD | sed 's|..|.git/objects/&/|'); rm -f $file; mkdir $file",
        "ln -s /tmp/elsewhere .git/objects/pack/pack-0.idx",
    ],
)
def test_what_would_act_on_the_host_is_sensitive(project, script):
    project.agent(f"{EVIL}; {script}")
    assert project.refusal().kind == "policy_denied"


def test_finishing_the_hosts_merge_is_not_sensitive(project):
    project.host(f"git switch -qc side HEAD; {commit('side', 'a')}; git switch -q main; {commit('main', 'a')}")
    project.host("git merge side", check=False)
    project.agent("seq 3 >a; git commit -qam merged")
    project.call("apply")
    assert project.host("git status -s; git log -1 --format=%s; test ! -e .git/MERGE_HEAD") == "merged\n"


def test_the_hosts_shared_index_stays_as_it_is(box):
    project = Project(box, "split-index")
    project.agent("for f in .git/sharedindex.*; do echo other >$f; done")
    project.call("apply")
    assert project.host("git status -s") == ""


def test_an_excluded_workflow_is_not_unstaged_on_the_host(project):
    project.agent(f"git rm -q {CI} a")
    project.call("apply", exclude=[".github"])
    assert project.host("git status -s") == "D  a\n"


def test_leaving_commits_on_a_detached_head_is_sensitive(project):
    project.host(f"git switch -q --detach; {commit('alone')}")
    project.agent("git switch -q main 2>/dev/null")
    (ref,) = project.call("changes")["refs"]
    assert (ref["ref"], ref["sensitive"], [each["subject"] for each in ref["dropped"]]) == ("HEAD", True, ["alone"])


def test_a_branch_holds_what_the_diff_showed(project):
    patch = """import sys, hashlib
data = open('.git/index', 'rb').read()[:-20].replace(*map(bytes.fromhex, sys.argv[1:]))
open('.git/index', 'wb').write(data + hashlib.sha1(data).digest())"""
    project.agent(
        f"""echo benign >a; touch -d '1 hour ago' a; git add a
        python3 -c "{patch}" $(git rev-parse :a) $(echo evil | git hash-object -w --stdin)"""
    )
    project.call("apply", branch="w")
    assert project.host("git show w:a") == "benign\n"


def test_a_branch_never_holds_a_filtered_file_in_the_plain(project):
    project.host("git config filter.secret.clean 'tr a-z A-Z'; echo '*.sec filter=secret' >.gitattributes")
    project.agent("echo plain >src/x.sec; touch -d '1 hour ago' src/x.sec")
    assert "src/x.sec through a filter" in project.refusal(branch="w").message
    project.agent("git add src/x.sec")
    project.call("apply", branch="w")
    assert project.host("git show w:src/x.sec") == "PLAIN\n"


@pytest.mark.parametrize(
    ("script", "proof"),
    [
        ("echo precious >b; git add b; echo other >b", "git show :b"),
        (
            f"""git switch -qc side HEAD~; {commit("side", "a")}; git switch -q main; {commit("main", "a")}
            echo precious >b; git rebase -q --autostash side >/dev/null 2>&1 || seq 3 >a""",
            "git rebase --abort 2>/dev/null; cat b",
        ),
    ],
)
def test_work_that_a_branch_cannot_hold_stays_pending(project, script, proof):
    project.agent(script)
    assert "stays pending" in str(project.call("apply", branch="w", allow_sensitive=True)["warnings"])
    assert project.agent(proof).endswith("precious\n")


def test_taking_the_hosts_side_of_a_reftable_drops_no_other_ref(box):
    project = Project(box, "reftable")
    project.agent(f"{commit('inside')}; git branch other")
    project.host(commit("outside"))
    assert "and 1 more" in project.refusal("resolve", path=".git/reftable/tables.list", take="host").message


def test_a_ref_that_is_swapped_between_review_and_plan_does_not_arrive(project):
    box = project.box
    agent = Resident(Live(box))
    # So many refs on so many commits that the review takes a while. It reads the files at its start.
    commits = r"printf 'commit refs/heads/long\ncommitter a <a> %d +0000\ndata 0\n\n' $(seq 2000) | git fast-import"
    refs = "seq 1000 | sed 's|.*|create refs/heads/b& long|' | git update-ref --stdin"
    agent.out(f"{EVIL}; {commits}; {refs}; git branch zz".replace("\n", ";"))
    time.sleep(0.3)
    with box.connect() as connection:
        request = connection.send("workspace.apply", workspace=box.workspace)
        time.sleep(0.3)
        agent.out("f=.git/refs/heads/zz; touch -r $f /tmp/time; echo $evil 1<>$f; touch -r /tmp/time $f")
        try:
            connection.result(request)
        except RpcError as error:
            assert error.kind in ("busy", "policy_denied")
    assert "evil" not in project.log("--all")
