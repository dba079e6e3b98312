"""What a source, a link or a variable cannot make the view show, and grants that are found through $HOME."""

import pytest
from test_real_homes import MARK, MOUNTING, VALUE, assert_hidden, assert_same, fill, run

from harness.pairs import BEST_EFFORT, CONFINED, skip_unless_available

UUID = "0b1c2d3e-4f5a-6b7c-8d9e-0f1a2b3c4d5e"
EMPTY_HOME = {"filesystem": {"home": "empty"}}
ALTERNATES = ".git/objects/info/alternates"
PRIVATE = "~/billing/.git/objects/info/mark"


@pytest.fixture(params=CONFINED)
def backend(request, box):
    skip_unless_available(box, request.param)
    return request.param


def make_private_repository(box):
    box.host(f"git init -q ~/billing; git -C ~/billing commit -q --allow-empty -m theirs; echo {MARK} >{PRIVATE}")


def test_alternates_that_are_a_link_put_no_secret_into_a_warning(box):
    fill(box, box.home, {".aws/credentials": MARK})
    box.host(f"git init -q; ln -s ~/.aws/credentials {ALTERNATES}")
    assert MARK not in str(box.run("git log; false"))


@pytest.mark.parametrize("accomplice", ["$HOME/unpacked", "/proc/self/root$PWD/inner"])
def test_one_lender_cannot_vouch_for_another(box, accomplice):
    make_private_repository(box)
    box.host(f"""git init -q; git init -q {accomplice}; git -C {accomplice} commit -q --allow-empty -m known
        git -C {accomplice} rev-parse HEAD >.git/refs/heads/known; echo {accomplice}/.git/objects >{ALTERNATES}
        echo ~/billing/.git/objects >{accomplice}/{ALTERNATES}""")
    assert_hidden(box, [PRIVATE])


def test_a_repository_on_the_way_to_a_lender_gives_only_the_way(box, backend):
    box.host(f"""git init -q ~/public; git -C ~/public commit -q --allow-empty -m public
        git clone -q --shared ~/public ~/billing; git clone -q --shared ~/billing .; echo {MARK} >{PRIVATE}""")
    assert_same(box, "git log --format=%s", backend)
    assert_hidden(box, [PRIVATE], backend)


def test_a_run_says_whose_objects_it_shows_and_an_empty_home_shows_none(box):
    make_private_repository(box)
    box.host("git clone -q --shared ~/billing .")
    objects = f"{box.home}/billing/.git/objects"
    assert objects in box.sbxctl("run", "--", "git", "log").stderr
    assert_hidden(box, [PRIVATE], policy=EMPTY_HOME)
    assert "--read" in str(run(box, "git log", policy=EMPTY_HOME)["warnings"])
    granted = assert_same(box, "git log", policy={"filesystem": {"home": "empty", "read": [objects]}})
    assert not granted["audit"].get("wide_grants")


def test_an_include_with_a_setting_outside_any_section_is_harmless(box):
    fill(box, box.home, {"notes": f"name = {MARK}\n"})
    box.host("git init -q; git config include.path ~/notes")
    assert_hidden(box, ["~/notes"])


@pytest.mark.parametrize("name", [".venv/bin", "node_modules/.bin"])
def test_a_sources_link_on_path_shows_no_siblings_packages(box, name):
    top = name.split("/")[0]
    fill(box, box.home / "code/billing", {"setup.py": "", f"{name}/a": MARK, f"{top}/pyvenv.cfg": ""})
    box.host(f"ln -s ~/code/billing/{top} .")
    box.env["PATH"] = f"{box.source}/{name}:{box.env['PATH']}"
    assert_hidden(box, [f"~/code/billing/{name}/a"])


def test_a_sources_environment_cannot_be_based_on_a_siblings(box):
    files = {"setup.py": "", "env/conda-meta/history": "", "env/bin/python3": "#!/bin/sh\n", "env/lib/m.py": MARK}
    fill(box, box.home / "code/billing", files)
    box.write(".venv/pyvenv.cfg", f"home = {box.home}/code/billing/env/bin\n")
    assert_hidden(box, ["~/code/billing/env/lib/m.py"])


def test_a_link_in_a_cache_shows_no_project_whatever_its_name(box):
    names = ["code/cache-server/Makefile", "code/shop/config/a", "Documents/router-config/a"]
    fill(box, box.home, dict.fromkeys([*names, "code/shop/Makefile"], MARK))
    fill(box, box.scratch, {"billing/Makefile": MARK})
    box.host(f"""mkdir ~/.cache; cd ~/.cache
        ln -s ~/code/cache-server ~/code/shop/config ~/Documents/router-config {box.scratch}/billing .""")
    assert_hidden(box, [*(box.home / name for name in names), box.scratch / "billing/Makefile"])


def test_a_file_that_a_credential_store_links_to_is_hidden_among_linked_dotfiles(box, backend):
    fill(box, box.home, {"dotfiles/kube/prod": MARK, "dotfiles/vimrc": "set\n"})
    box.host("mkdir ~/.kube; ln -s ~/dotfiles/kube/prod ~/.kube/config; ln -s ~/dotfiles ~/.dotfiles")
    assert_same(box, "cat ~/.dotfiles/vimrc", backend)
    assert_hidden(box, ["~/.dotfiles/kube/prod", box.home / "dotfiles/kube/prod"], backend)


def test_a_variable_that_names_what_holds_the_daemons_state_shows_none_of_it(own_box, backend):
    box = own_box()
    box.env["XDG_CACHE_HOME"] = str(box.daemon.directory)
    assert run(box, f"find {box.daemon.state_dir} -name '*.db'", backend)["stdout"] == ""
    assert list(box.daemon.state_dir.rglob("*.db"))


def test_a_link_that_is_not_followed_gives_no_names(box, backend):
    fill(box, box.home, {f"Documents/{MARK}": ""})
    box.host("ln -s ~/Documents ~/.last")
    assert MARK not in run(box, "ls ~/.last/", backend)["stdout"]


def test_under_an_empty_home_a_variable_for_certificates_shows_nothing_else(box):
    certificate = "-----BEGIN CERTIFICATE-----\n"
    fill(box, box.home, {"notes/a": MARK, "notes/ca.pem": certificate, "diary": MARK, "bundle": certificate})
    box.host("ln -s ca.pem ~/notes/0a1b2c3d.0")
    names = {"SSL_CERT_DIR": "notes", "SSL_CERT_FILE": "diary", "CURL_CA_BUNDLE": "bundle"}
    box.env |= {variable: f"{box.home}/{name}" for variable, name in names.items()}
    assert_same(box, "cat $SSL_CERT_DIR/{ca.pem,0a1b2c3d.0} $CURL_CA_BUNDLE", policy=EMPTY_HOME)
    assert_hidden(box, ["~/notes/a", "~/diary"], policy=EMPTY_HOME)


@pytest.mark.parametrize(
    ("name", "line", "token"),
    [
        (".npmrc", "registry=https://m.test/F/corp/auth/{}/npm/", UUID),
        (".npmrc", "registry=https://m.test/{}/corp/", "qXzRtWbNkLpVsDfG"),
        (".npmrc", "https://m.test/:_auth={}", VALUE),
        (".yarnrc", '"https://m.test/:_authToken" "{}"', VALUE),
        (".pypirc", "repository = https://m.test/?sig=/{}", VALUE),
        (".gradle/gradle.properties", "systemProp.nexus={}", VALUE),
        (".gradle/gradle.properties", "org.gradle.project.nexus={}", VALUE),
        ("included", "[http]\nproxy = me:{}@proxy.test:80", VALUE),
        (".ssh/config", "Host a # its password is {}", VALUE),
    ],
)
def test_a_copy_keeps_no_token_in_a_rarer_spelling(box, name, line, token):
    fill(box, box.home, {name: f"{line.format(token)}\nretries = 1\n", ".gitconfig": "[include]\npath = included\n"})
    seen = run(box, f"cat ~/{name}", policy={"process": {"ssh_agent": name == ".ssh/config"}})["stdout"]
    assert "retries" in seen
    assert token not in seen


def test_a_shell_loses_a_directory_that_no_link_leads_to_any_more(box, backend):
    fill(box, box.scratch, {"tool/rc": "on\n"})
    box.host(f"ln -s {box.scratch}/tool ~/.tool")
    created = box.call("workspace.create", source=box.source, backend=backend, policy=BEST_EFFORT, inherit_env=box.env)
    shell = box.call("shell.open", workspace=created["workspace"], inherit_env=box.env)["shell"]
    script = f"cat {box.scratch}/tool/{{rc,.env}}"
    assert box.call("shell.exec", shell=shell, command=script)["stdout"] == "on\n"
    box.host(f"rm ~/.tool; echo {MARK} >{box.scratch}/tool/.env")
    assert box.call("shell.exec", shell=shell, command=script)["stdout"] == ""


@pytest.mark.parametrize("backend", MOUNTING, indirect=True)
def test_moving_a_directory_of_a_linked_cache_uncovers_no_secret(each, backend):
    fill(each, each.scratch, {"cli/a/.env": MARK})
    each.host(f"ln -s {each.scratch} ~/.cache")
    run(each, "mv ~/.cache/cli ~/.cache/moved", backend)
    assert run(each, f"grep -rs {MARK} ~/.cache/", backend)["stdout"] == ""


def test_a_grant_in_the_home_is_found_through_the_variable(box, backend):
    names = ["notes/a", "notes/b", ".aws/credentials", ".config/gh/hosts.yml", ".local/share/keyrings/a", ".cache/a/b"]
    fill(box, box.home, dict.fromkeys([*names, ".aws/other", ".local/share/tool/rc"], MARK))
    fill(box, box.scratch, {"far": MARK})
    box.host(f"ln -s {box.scratch} ~/linked")
    assert_hidden(box, ["~/notes/a", "~/.aws/credentials"], backend)
    assert_same(box, "cat ~/notes/a", backend, {"filesystem": {"read": ["~/notes/a"]}})

    policy = {"filesystem": {"read": ["~/notes", "~/linked", *(f"~/{name}" for name in names[2:])]}}
    assert_same(box, f"cd; cat {' '.join(names)} linked/far .local/share/tool/rc", backend, policy)
    assert_hidden(box, ["~/.aws/other"], backend, policy)
    assert_same(box, "cat ~/notes/a", backend, {"filesystem": {"read": ["~"]}})
    assert_hidden(box, ["~/notes/a", "~/.aws/credentials"], backend)


def test_a_write_grant_in_the_home_reaches_the_host_through_the_variable(box, backend):
    fill(box, box.home, {"out/old": "", ".tool/old": ""})
    run(box, "true", backend)
    run(box, "echo 1 >~/out/new; echo 2 >~/.tool/new", backend, {"filesystem": {"write": ["~/out", "~/.tool"]}})
    assert box.host("cat ~/out/new ~/.tool/new").stdout == "1\n2\n"


def test_writes_to_a_cache_outside_the_home_go_with_a_fork_and_count_as_the_workspaces(box):
    skip_unless_available(box, "native", "overlay")
    box.host(f"ln -s {box.scratch} ~/.cache")
    box.run("echo 1 >~/.cache/new")
    fork = box.call("workspace.fork", workspace=box.workspace, name="fork", keep_home=True)["workspace"]
    assert box.run("cat ~/.cache/new", workspace=fork)["stdout"] == "1\n"
    result = box.run("head -c 8M /dev/zero >~/.cache/big; sleep 10", policy={"limits": {"layer_bytes": 1 << 20}})
    assert (result["status"], result.get("limit")) == ("limit_exceeded", "layer_bytes")
