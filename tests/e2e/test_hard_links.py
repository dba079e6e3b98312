"""Hard links and inode numbers in a sandbox, against the same script run directly."""

import pytest

from harness.pairs import skip_unless_available

SETUP = """echo content | tee f held written followed >/dev/null; ln -s followed pointer
    mkdir -p tree/deep closed objects/a; echo 1 | tee tree/{g,deep/h} closed/f objects/a/f >/dev/null; chmod 555 closed
    touch -d 2020-01-01 tree; echo x >pair; ln pair twin"""

SCRIPTS = {
    "cp refuses": "ln f g; cp f g; cp g f; cat f; stat -c %h f g; ls -A",
    "one file": "ln f g; test f -ef g && echo same; echo more >>g; cat f; mv f g; rm g; cat f",
    "open for writing": "exec 3>>held; echo 1 >&3; ln held g; echo 2 >&3; cp held g; cat held g",
    "written before": "echo 1 >>written; ln written g; ln written h; cp written h; cat g; stat -c %h written",
    "through a link": "ln -L pointer g; cp followed g; cat followed; ln pointer h; stat -c '%F %h' h",
    "closed directory": "ln closed/f g; cp closed/f g; cat g; stat -c %a closed",
    "not git's objects": "ln ./objects/a/f g; test objects/a/f -ef g && echo same",
    "errors": "ln f held; ln missing g; ln tree g; ln f missing/g; ln f closed/g; ls -A",
    "linked on the host": "cp pair twin; cat pair; test pair -ef twin && echo same",
    "tar": "cp -al tree copy; sleep 0.03; tar cf all.tar copy tree; tar tvf all.tar | grep -c ^h; stat -c %Y tree",
    "tar after a move": "mv tree moved; sleep 0.03; tar cf /dev/null moved; echo $?",
}


@pytest.mark.parametrize("masked", [False, True])
def test_links_answer_as_on_the_host(each, masked):
    setup = ("mkdir tree; echo KEY=1 >tree/.env; " if masked else "") + SETUP
    each.host(setup)
    for index, (name, script) in enumerate(SCRIPTS.items()):
        if name == "errors" and each.uid == 0:
            continue  # on the host, root writes to a closed directory
        twin = each.caller.make_directory(each.scratch / str(index))
        each.host(SETUP, cwd=twin)
        expected = each.host(f"exec 2>&1; {script}", cwd=twin, check=False).stdout
        assert each.run(f"exec 2>&1; {script}", name=None)["stdout"] == expected, name


def test_a_reader_never_misses_a_file_that_is_being_linked(box):
    box.host("mkdir d; for i in {1..300}; do echo $i >d/$i; done")
    reader = """import os
while not os.path.exists("done"):
    for i in range(1, 301):
        assert open(f"d/{i}").read() == f"{i}\\n"
"""
    box.write("reader.py", reader)
    result = box.run("python3 reader.py & cp -al d e; touch done; wait $!")
    assert result["exit_code"] == 0, result["stderr"]


def test_masks_leave_one_device_and_the_listed_inode_numbers(each):
    skip_unless_available(each, mode="overlay")
    each.host("mkdir -p a/b c; touch f a/f a/b/f c/f; echo KEY=1 | tee .env a/b/.env")
    script = """echo 1 >>a/f; touch new c/new; python3 -c '
import os
entries = [entry for top, _, _ in os.walk(".") for entry in os.scandir(top)]
print(len({entry.stat().st_dev for entry in entries} | {os.stat(".").st_dev}))
print([entry.path for entry in entries if entry.inode() != entry.stat().st_ino])'"""
    assert each.run(script, mode="overlay")["stdout"] == "1\n[]\n"


def test_a_write_that_parts_the_hosts_links_says_so_and_its_hint_works(box):
    box.host("echo 1 >f; ln f g")
    result = box.run("echo 2 >>f", name=None, mode="overlay")
    assert "f has other hard links on the host" in result["warnings"][0]
    assert box.run("echo 2 >>f; cat g", name=None, mode="copy", on_exit="apply")["stdout"] == "1\n2\n"
    assert box.host("test f -ef g && cat g").stdout == "1\n2\n"


@pytest.mark.parametrize("locks_first", [True, False])
def test_a_database_that_is_linked_while_open_still_keeps_a_second_writer_out(each, locks_first):
    each.host("python3 -c \"import sqlite3; sqlite3.connect('db').execute('create table t(x)')\"")
    script = f"""
import os, sqlite3, subprocess, sys
first = sqlite3.connect("db", isolation_level=None)
steps = [lambda: first.execute("begin immediate"), lambda: os.link("db", "db.bak")]
for step in steps if {locks_first} else reversed(steps):
    step()
subprocess.run([sys.executable, "-c", "import sqlite3; sqlite3.connect('db', timeout=0).execute('begin immediate')"])"""
    assert "database is locked" in each.run(argv=["python3", "-c", script])["stderr"]
