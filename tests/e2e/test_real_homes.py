"""Homes and projects as people have them: links, version managers, includes, alternates and settings with tokens.

Each script also runs on the host, which says what is to be expected. Whatever must stay hidden holds MARK.
"""

import os
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import RpcError
from harness.pairs import BEST_EFFORT, CONFINED, skip_unless_available

MARK = "made-up-secret"
VALUE = "hunter2hunter"  # a secret that says nothing of itself
KEY = f"-----BEGIN PRIVATE KEY-----\n{MARK}\n"
MOUNTING = [backend for backend in CONFINED if backend != "landlock"]
TOOLS_HOME = {"filesystem": {"home": "tools"}}
needs_ssh = pytest.mark.skipif(not shutil.which("ssh"), reason="openssh-client is not installed")


@pytest.fixture(params=CONFINED)
def backend(request, box):
    skip_unless_available(box, request.param)
    return request.param


def fill(box, directory, files):
    for name, content in files.items():
        box.write(directory / name, content, mode=0o755 if content.startswith("#!") else 0o644)


def run(box, script, backend="auto", policy=None, **params):
    return box.run(script, backend=backend, policy={**BEST_EFFORT, **(policy or {})}, **params)


def assert_same(box, script, backend="auto", policy=None):
    result = run(box, script, backend, policy)
    assert (result["stdout"], result["exit_code"]) == (box.host(script).stdout, 0), result["stderr"]
    return result


def assert_hidden(box, paths, backend="auto", policy=None):
    script = f'for path in {" ".join(map(str, paths))}; do grep -qs {MARK} "$path" && echo "$path"; done; true'
    assert len(box.host(script).stdout.splitlines()) == len(paths)
    assert run(box, script, backend, policy)["stdout"] == ""


@pytest.mark.parametrize("place", ["home", "scratch"])
def test_linked_dotfiles_are_read_and_searched_like_the_homes_own(box, backend, place):
    top = getattr(box, place) / "dotfiles"
    fill(box, top, {"tool/rc": "on\n", "vimrc": "set\n", "nvim/lua/a.lua": "x\n", "more/inner": "deep\n"})
    fill(box, top, {"tool/login.json": f'{{"token": "{MARK}"}}', "zshenv": f"export A_TOKEN={MARK}\n", "key": KEY})
    fill(box, top, {"gh/hosts.yml": MARK, "unlinked": MARK})
    box.host(f"""cd; mkdir -p .config/nvim/lua; ln -sr {top}/{{tool,gh}} .config; ln -s {top}/vimrc .vimrc
        ln -s {top}/nvim/lua/a.lua .config/nvim/lua; ln -s {top}/zshenv .zshenv; ln -s {top}/key .config/a.b
        ln -s ../more {top}/tool/more""")
    assert_same(box, "cd; cat .config/tool/rc .vimrc .config/nvim/lua/a.lua .config/tool/more/inner", backend)
    secrets = ["~/.config/tool/login.json", "~/.zshenv", "~/.config/a.b", "~/.config/gh/hosts.yml"]
    assert_hidden(box, [*secrets, top / "tool/login.json", top / "zshenv", top / "unlinked"], backend)


def test_links_to_documents_and_projects_show_nothing(box, backend):
    fill(box, box.home, dict.fromkeys(["Documents/tax", "code/billing/Makefile", "code/shop/src/a", "notes/a"], MARK))
    box.host(f"""ln -s ~/notes from-source; cd; mkdir -p .wine/c .local/share/recent .config
        ln -s / .wine/z; ln -s ~ .wine/home; ln -s ~/Documents .wine/c; ln -s ~/code/billing .config/last
        ln -s ~/code/shop/src .local/share/recent; ln -s {box.source}/from-source .config/tool""")
    assert_hidden(box, ["~/Documents/tax", "~/code/billing/Makefile", "~/code/shop/src/a", "~/notes/a"], backend)


@pytest.mark.parametrize("backend", MOUNTING, indirect=True)
def test_a_linked_cache_is_read_and_written_without_reaching_the_host(each, backend):
    box = each
    skip_unless_available(box, backend, "overlay")
    fill(box, box.scratch, {"old": "cached\n", "cli/session.json": f'{{"token": "{MARK}"}}'})
    box.host(f"ln -s {box.scratch} ~/.cache")
    assert run(box, "cat ~/.cache/old; echo new >~/.cache/new", backend)["stdout"] == "cached\n"
    assert_hidden(box, ["~/.cache/cli/session.json"], backend)

    live = run(box, "read -r; cat ~/.cache/{new,joined}", backend, open_stdin=True, detach=True)["run"]
    joined = run(box, "echo joined >~/.cache/joined", backend)
    box.call("run.input", run=live, data="\n")
    assert box.call("run.wait", run=live)["stdout"] == "new\njoined\n"
    assert sorted(os.listdir(box.scratch)) == ["cli", "old"]
    assert joined["audit"]["filesystem"]["state"] == "enforced"
    assert joined["audit"]["filesystem"]["evidence"]["shown_outside_home"] == [str(box.scratch)]


def test_a_path_entry_that_is_a_link_follows_the_version_manager(box, backend):
    box.env["PATH"] = f"{box.scratch}/current/bin:{box.env['PATH']}"
    for version in (box.home / ".local/share/fnm/one", box.scratch / "two"):
        fill(box, version, {"bin/node": '#!/bin/sh\ncat "${0%/*}/../lib/name"\n', "lib/name": f"{version}\n"})
        box.host(f"ln -sfn {version} {box.scratch}/current")
        assert assert_same(box, "node", backend)["stdout"] == f"{version}\n"


def test_a_version_manager_is_found_where_its_variable_says(box, backend):
    root = box.scratch / "pyenv"
    fill(box, root, {"shims/tool": '#!/bin/sh\nexec "$PYENV_ROOT/versions/1/tool"\n', ".env": MARK})
    fill(box, root, {"versions/1/tool": "#!/bin/sh\necho managed\n"})
    box.env |= {"PYENV_ROOT": str(root), "PATH": f"{root}/shims:{box.env['PATH']}"}
    assert_same(box, "tool", backend)
    assert_hidden(box, [root / ".env"], backend)


@pytest.mark.parametrize("way", ["activated", "linked from the source", "in the source"])
def test_a_virtual_environment_has_its_base_interpreter(box, way):
    base = box.home / "pythons/3"
    fill(box, base, {"bin/python3": f"#!/bin/sh\ncat {base}/lib/os.py ${{0%/*}}/../lib/m.py\n", "lib/os.py": "os\n"})
    venv = box.source / ".venv" if way == "in the source" else box.scratch / "envs/app"
    fill(box, venv, {"pyvenv.cfg": f"home = {base}/bin\n", "lib/m.py": "module\n"})
    box.host(f"mkdir {venv}/bin; ln -s {base}/bin/python3 {venv}/bin/python; test -e .venv || ln -s {venv} .venv")
    if way == "activated":
        box.host("rm .venv")
        box.env["PATH"] = f"{venv}/bin:{box.env['PATH']}"
    assert_same(box, "python" if way == "activated" else ".venv/bin/python")


def test_a_sources_links_and_environment_show_no_sibling(box):
    files = {"bin/python3": f"#!/bin/sh\n#{MARK}", ".venv/pyvenv.cfg": MARK, ".venv/lib/m.py": MARK, "setup.py": ""}
    fill(box, box.home / "code/billing", files)
    fill(box, box.home, {"notes/a": MARK})
    fill(box, box.source, {"venv/pyvenv.cfg": f"home = {box.home}/code/billing/bin\n"})
    box.host("ln -s ~/code/billing/.venv .venv; ln -s ~/notes bin")
    box.env |= {"PATH": f"{box.source}/bin:{box.env['PATH']}", "PYTHONPATH": f"{box.source}/bin"}
    assert_hidden(box, ["~/code/billing/bin/python3", "~/code/billing/.venv/lib/m.py", "~/notes/a"])


@pytest.mark.parametrize("backend", MOUNTING, indirect=True)
@pytest.mark.parametrize("place", ["home", "scratch"])
def test_a_project_is_at_the_path_that_the_caller_used(box, backend, place):
    box.write("f", "1\n")
    link = getattr(box, place) / "app"
    box.host(f"ln -s {box.source} {link}")
    box.env["PWD"] = str(link)
    assert run(box, f"cat {link}/f; echo 2 >{link}/f; cat f", backend)["stdout"] == "1\n2\n"
    assert (box.source / "f").read_text() == "1\n"


def test_a_passed_variable_shows_what_it_names_less_the_secrets(box, backend):
    fill(box, box.home, {"certs/ca.pem": "bundle\n", "certs/other": MARK, "certs/client": KEY, "lib/m.py": "m\n"})
    fill(box, box.home, {"lib/.env": MARK, "unpassed": MARK, ".ssh/config": MARK})
    fill(box, box.scratch, {"extra.crt": "extra\n", "app.conf": "a = 1\n"})
    box.env |= {
        "SSL_CERT_FILE": f"{box.home}/certs/ca.pem",
        "NODE_EXTRA_CA_CERTS": f"{box.scratch}/extra.crt",
        "PYTHONPATH": f"{box.home}/lib:{box.home}:{box.home}/.ssh:/",
        "CURL_CA_BUNDLE": f"{box.home}/certs/client",
        "APP_SETTINGS": f"{box.scratch}/app.conf",
        "NOT_PASSED": f"{box.home}/unpassed",
    }
    policy = {"env": {"allow": ["APP_SETTINGS"]}}
    assert_same(box, f"cat $SSL_CERT_FILE $NODE_EXTRA_CA_CERTS $APP_SETTINGS {box.home}/lib/m.py", backend, policy)
    hidden = ["certs/other", "certs/client", "lib/.env", "unpassed", ".ssh/config"]
    assert_hidden(box, [box.home / name for name in hidden], backend, policy)


def test_a_run_that_joins_gets_the_file_that_its_variable_names(box):
    fill(box, box.home, {"certs/ca.pem": "bundle\n"})
    live = box.run("read -r", open_stdin=True, detach=True)["run"]
    assert box.run("cat $SSL_CERT_FILE", env={"SSL_CERT_FILE": f"{box.home}/certs/ca.pem"})["stdout"] == "bundle\n"
    box.call("run.input", run=live, data="\n")


def test_an_empty_home_shows_only_the_certificates_that_a_variable_names(box):
    fill(box, box.home, {"ca.pem": "bundle\n", "lib/m.py": MARK})
    box.env |= {"SSL_CERT_FILE": f"{box.home}/ca.pem", "PYTHONPATH": f"{box.home}/lib"}
    assert_same(box, "cat $SSL_CERT_FILE", policy={"preset": "supply-chain"})
    assert_hidden(box, ["~/lib/m.py"], policy={"preset": "supply-chain"})


def test_one_shot_runs_follow_the_variables_and_files_that_decide_the_view(box):
    for round_ in range(6):
        name = "ab"[round_ // 3]
        fill(box, box.home, {f"{name}/ca.pem": f"{round_}\n", ".npmrc": f"retries={round_}\n"})
        box.env["SSL_CERT_FILE"] = f"{box.home}/{name}/ca.pem"
        script = "cat $SSL_CERT_FILE ~/.npmrc; ls ~"
        for _ in range(3):
            assert box.run(script, name=None)["stdout"] == f"{round_}\nretries={round_}\n{name}\n"


@pytest.mark.parametrize("way", ["default", "GOPATH", "GOMODCACHE", "go env -w"])
def test_gos_module_cache_is_there_without_the_projects(box, way):
    root = box.home / "go" if way == "default" else box.scratch / "go"
    fill(box, root, {"pkg/mod/example.test/m@v1.0.0/m.go": "package m\n", "src/project/main.go": MARK})
    box.env |= {"GOPATH": {way: str(root)}, "GOMODCACHE": {way: f"{root}/pkg/mod"}}.get(way, {})
    if way == "go env -w":
        fill(box, box.home, {".config/go/env": f"GOFLAGS=-v\nGOPATH={root}\n"})
    assert run(box, f"cat {root}/pkg/mod/*/*/m.go && mkdir {root}/pkg/mod/new")["exit_code"] == 0
    assert not (root / "pkg/mod/new").exists()
    assert_hidden(box, [root / "src/project/main.go"])


def test_gits_includes_and_the_files_that_it_names_are_there(box, backend):
    box.host("git init -q; touch kept ignored")
    include = f'[includeIf "gitdir:/"]\npath = ~/work/gitconfig\n[core]\nexcludesFile = {box.scratch}/ignore\n'
    fill(box, box.home, {".gitconfig": include, "work/template": "subject\n", "work/notes": MARK})
    work = f"[user]\nemail = w@example.org\n[include]\npath = more\n[github]\ntoken = {VALUE}\n"
    work += f'[url "https://{VALUE}@example.org/"]\ninsteadOf = x\n[alias]\nq = "!echo \\"a\\\\b\\""\n'
    fill(box, box.home, {"work/gitconfig": work})
    fill(box, box.scratch, {"ignore": "ignored\n"})
    fill(box, box.home, {"work/more": "[commit]\ntemplate = ~/work/template\n"})
    script = "git config user.email; git config alias.q; git status -s; cat $(git config --path commit.template)"
    assert_same(box, script, backend)
    assert VALUE not in run(box, f"git config -l; cat ~/work/* {box.home}/work/*", backend)["stdout"]
    assert_hidden(box, ["~/work/notes"], backend)


def test_a_repositorys_configuration_shows_nothing_but_an_author(box):
    author = f"[user]\nemail = w@example.org\n[other]\nvalue = {MARK}\n"
    names = [".ssh/config", "code/billing/.git/config", "code/billing/a", "notes/a", "work/gitconfig"]
    fill(box, box.home, dict.fromkeys(names, f"[user]\nname = {MARK}\n") | {"notes/a": MARK, "work/gitconfig": author})
    box.host("git init -q; git config core.excludesFile ~/notes/a; git config core.hooksPath ~/code/billing")
    for name in (name for name in names if name != "notes/a"):
        box.host(f"git config --add include.path ~/{name}")
    assert_same(box, "git config user.email")
    assert_hidden(box, [box.home / name for name in names])


@pytest.mark.parametrize("clone", ["shared", "reference", "chain"])
def test_a_clone_has_the_objects_that_it_borrows(box, backend, clone):
    box.host(f"""cd; git init -q origin; cd origin; echo {MARK} >untracked; seq 9 >a; git add a; git commit -qm one
        git gc -q; cd; git clone -q --shared origin middle; cd middle; git commit -q --allow-empty -m two""")
    options = {"shared": "--shared ~/origin", "chain": "--shared ~/middle"}
    box.host(f"git clone -q {options.get(clone, '--reference ~/origin file://$HOME/middle')} .")
    assert_same(box, "git log --format=%s; git show HEAD:a; git fsck", backend)
    assert_hidden(box, ["~/origin/untracked"], backend)


def test_alternates_cannot_name_a_repository_that_the_source_does_not_come_from(box):
    box.host(f"""git init -q; git commit -q --allow-empty -m own; git init -q ~/billing
        printf '%s\\n' ~/billing/.git/objects ~/.ssh ~/billing >.git/objects/info/alternates
        echo 4b825dc642cb6eb9a060e54bf8d69288fbee4904 >.git/refs/tags/empty-tree
        cd ~/billing; git commit -q --allow-empty -m theirs; echo {MARK} | tee a >.git/objects/info/mark""")
    fill(box, box.home, {".ssh/config": MARK})
    assert_hidden(box, ["~/billing/.git/objects/info/mark", "~/billing/a", "~/.ssh/config"])


MAVEN = f"""<?xml version="1.0"?>
<settings xmlns="http://maven.apache.org/SETTINGS/1.0.0"><!-- was {VALUE} -->
<servers><server><id>corp</id><username>me</username><password>{VALUE}</password>
<configuration><httpHeaders><property><name>Job</name><value>{VALUE}</value></property></httpHeaders></configuration>
</server></servers>
<mirrors><mirror><id>corp</id><url>https://me:{VALUE}@mirror.test/m2</url><mirrorOf>*</mirrorOf></mirror></mirrors>
<profiles><profile><properties><deploy>{VALUE}</deploy><skipTests>true</skipTests></properties></profile></profiles>
</settings>
"""
# What each file has, and what must be left of it.
SETTINGS = {
    ".npmrc": (
        (
            f"registry=https://me:{VALUE}@mirror.test/\n@corp:registry=https://corp.test/\ninit-author-name=O'Neil\n"
            f"//mirror.test/:_authToken={VALUE}\n_auth = {VALUE}\n; was {VALUE}\nproxy=me:{VALUE}@proxy.test:80\n"
            f"https-proxy=http://me:a/{VALUE}@proxy.test\nignore-scripts=true\n{VALUE}\n"
        ),
        "registry=https://mirror.test/\n@corp:registry=https://corp.test/\ninit-author-name=O'Neil\nignore-scripts=true\n",
    ),
    ".yarnrc": (f'registry "https://m.test"\n"//m.test/:_authToken" "{VALUE}"\n', 'registry "https://m.test"\n'),
    ".yarnrc.yml": (
        f"npmScopes:\n  corp:\n    npmAuthToken: >\n      {VALUE}\n    npmRegistryServer: https://m.test\nlogs: 1\n",
        "npmScopes:\n  corp:\n    npmRegistryServer: https://m.test\nlogs: 1\n",
    ),
    ".config/pip/pip.conf": (
        f"[global]\nextra-index-url =\n  https://{VALUE}@a.test/simple\n  https://b.test/?sig={VALUE}\ntimeout = 60\n",
        "[global]\nextra-index-url =\n  https://a.test/simple\n  https://b.test/\ntimeout = 60\n",
    ),
    ".pypirc": (
        f"[corp]\nrepository = https://m.test\nusername = me\npassword =\n  {VALUE}\n",
        "[corp]\nrepository = https://m.test\n",
    ),
    ".gemrc": (
        f":sources:\n- https://me:{VALUE}@m.test/\n:api_keys:\n- {VALUE}\ngem: --no-document\n",
        ":sources:\n- https://m.test/\ngem: --no-document\n",
    ),
    ".condarc": (f"channels:\n  - https://m.test/t/{VALUE}/corp\n", "channels:\n  - https://m.test/corp\n"),
    ".gradle/gradle.properties": (
        f"org.gradle.jvmargs=-Xmx2g\nnexus={VALUE}\nsystemProp.http.proxyPassword=a\\\n{VALUE}\nfast=true\n",
        "org.gradle.jvmargs=-Xmx2g\nfast=true\n",
    ),
    ".bundle/config": (f'---\nBUNDLE_JOBS: "4"\nBUNDLE_GEMS__TEST: "me:{VALUE}"\n', '---\nBUNDLE_JOBS: "4"\n'),
    ".cargo/config.toml": (
        f'[build]\nrustflags = [\n  "-g",\n]\n[registry]\ntoken = "{VALUE}"\nsecret-key = """\n{VALUE}\n"""\n',
        '[build]\nrustflags = [\n  "-g",\n]\n[registry]\n',
    ),
    ".m2/settings.xml": (
        MAVEN,
        (
            '<?xml version="1.0"?>\n<settings xmlns="http://maven.apache.org/SETTINGS/1.0.0">\n'
            "<servers><server><id>corp</id>\n\n</server></servers>\n"
            "<mirrors><mirror><id>corp</id><url>https://mirror.test/m2</url><mirrorOf>*</mirrorOf></mirror></mirrors>\n"
            "<profiles><profile><properties><skipTests>true</skipTests></properties></profile></profiles>\n</settings>\n"
        ),
    ),
}


@pytest.mark.parametrize("layout", ["plain", "linked", "tools"])
def test_settings_lose_only_their_credentials(box, backend, layout):
    top = box.home / "dotfiles" if layout == "linked" else box.home
    fill(box, top, {name: content for name, (content, _) in SETTINGS.items()})
    if layout == "linked":
        box.host("cp -rs ~/dotfiles/. ~")
    policy = TOOLS_HOME if layout == "tools" else None
    seen = run(box, f'for name in {shlex.join(SETTINGS)}; do cat ~/"$name"; echo ===; done', backend, policy)
    assert dict(zip(SETTINGS, seen["stdout"].split("===\n"), strict=False)) == {
        name: left for name, (_, left) in SETTINGS.items()
    }
    assert run(box, f"grep -Rs {VALUE} {box.home}/ ~/", backend, policy)["stdout"] == ""
    question = {"source": box.source, "inherit_env": box.env, "path": box.home / ".npmrc"}
    assert not box.call("policy.check_path", **question)["allowed"]


def test_a_copy_of_settings_is_the_commands_to_change_and_a_grant_shows_the_hosts(box, backend):
    content = f"retries=1\n_authToken={VALUE}\n"
    fill(box, box.home, {".npmrc": content})
    granted = {"filesystem": {"read": ["~/.npmrc"]}}
    assert run(box, f"cat {box.home}/.npmrc", backend, granted)["stdout"] == content
    assert run(box, "echo more=2 >>~/.npmrc", backend)["exit_code"] == 0
    assert run(box, "cat ~/.npmrc", backend)["stdout"] == "retries=1\nmore=2\n"
    assert (box.home / ".npmrc").read_text() == content


def test_a_home_of_tools_has_toolchains_caches_and_gits_identity_and_no_more(box, backend):
    shown = {".cargo/registry/a": "crate\n", ".nvm/versions/node/v1/lib/a": "node\n", "go/pkg/mod/m": "module\n"}
    shown |= {".local/bin/tool": "#!/bin/sh\necho tool\n", ".gitconfig": "[test]\nname = me\n"}
    hidden = [".bashrc", ".config/app/rc", ".local/share/app/db", ".cache/app/a", ".cargo/credentials.toml", "notes"]
    fill(box, box.home, shown | dict.fromkeys([*hidden, ".nvm/.env"], MARK))
    box.env["PATH"] = f"{box.home}/.local/bin:{box.env['PATH']}"
    assert_same(
        box, f"cd; cat {shlex.join(shown)}; tool; git config test.name; mkdir -p .config/a", backend, TOOLS_HOME
    )
    assert_hidden(box, [box.home / name for name in [*hidden, ".nvm/.env"]], backend, TOOLS_HOME)


@needs_ssh
def test_ssh_accepts_the_systems_configuration_as_an_include(each, backend):
    each.write("config", "Include /etc/ssh/ssh_config\n")
    script = "ssh -TG -F config made-up.test | grep -i -e ^sendenv -e ^hashknown"
    if each.host(script, check=False).returncode != 0:
        # ssh needs an account, which the tests' own users lack.
        script = "test -O /etc/ssh/ssh_config -o $(stat -c %u /etc/ssh/ssh_config) = 0 && cat /etc/ssh/ssh_config"
    assert_same(each, script, backend)


@needs_ssh
@pytest.mark.parametrize("layout", ["plain", "linked"])
def test_the_agents_grant_shows_the_public_part_of_dot_ssh(box, backend, layout):
    top = box.home / (".ssh" if layout == "plain" else "dotfiles/ssh")
    public = {
        "id.pub": "ssh-ed25519 AAAA me\n",
        "known_hosts": "a ssh-ed25519 AAAA\n",
        "allowed_signers": "me ssh-rsa\n",
    }
    config = f"Include conf.d/*\nHost a\n  ControlPath ~/.ssh/%C\n  ProxyCommand sshpass -p {MARK} ssh b\n  Port 2\n"
    fill(box, top, public | {"id": KEY, "fake.pub": KEY, "config": config, "conf.d/b": "Host b\n"})
    box.host(f"test -e ~/.ssh || ln -s {top} ~/.ssh")
    agent = {"process": {"ssh_agent": True}}
    assert run(box, "cat ~/.ssh/*", backend)["stdout"] == ""
    assert_same(box, f"cd ~/.ssh; cat {shlex.join(public)} conf.d/b", backend, agent)
    assert run(box, "cat ~/.ssh/config", backend, agent)["stdout"] == "Include conf.d/*\nHost a\n  Port 2\n"
    assert_hidden(box, ["~/.ssh/id", "~/.ssh/fake.pub", "~/.ssh/config", top / "id", top / "config"], backend, agent)


@pytest.mark.parametrize("variable", ["GIT_CONFIG_GLOBAL", "XDG_CONFIG_HOME"])
def test_gits_configuration_in_another_place_loses_its_token(box, variable):
    fill(box, box.scratch, {"git/config": f"[test]\nname = me\n[github]\ntoken = {MARK}\n"})
    box.env[variable] = str(box.scratch / "git/config" if variable == "GIT_CONFIG_GLOBAL" else box.scratch)
    assert_same(box, "git config test.name")
    assert_hidden(box, [box.scratch / "git/config"])


def test_a_shell_loses_sight_of_a_new_secret_behind_a_link(box, backend):
    fill(box, box.scratch, {"tool/login.json": "{}\n"})
    box.host(f"ln -s {box.scratch} ~/.config; echo retries=1 >~/.npmrc")
    created = box.call("workspace.create", source=box.source, backend=backend, policy=BEST_EFFORT, inherit_env=box.env)
    shell = box.call("shell.open", workspace=created["workspace"], inherit_env=box.env)["shell"]
    script = "cat ~/.config/tool/login.json ~/.npmrc"
    assert box.call("shell.exec", shell=shell, command=script)["stdout"] == "{}\nretries=1\n"
    fill(box, box.scratch, {"tool/login.json": f'{{"token": "{MARK}"}}'})
    fill(box, box.home, {".npmrc": f"retries=2\n_authToken={MARK}\n"})
    assert box.call("shell.exec", shell=shell, command=script)["stdout"] == "retries=2\n"


def opens(path):
    return subprocess.run(["sh", "-c", f"exec 3<>{path}"], capture_output=True, check=False).returncode == 0


@pytest.mark.parametrize(("granted", "node"), [("/dev/fuse", "/dev/fuse"), ("/dev/net", "/dev/net/tun")])
def test_a_granted_device_can_be_opened(own_box, backend, granted, node):
    if not Path(node).is_char_device() or not opens(node):
        pytest.skip(f"{node} is missing, or is not this user's to open")
    box = own_box("root" if os.geteuid() == 0 else None)
    policy = {"filesystem": {"devices": [granted]}}
    script = f"test -c {node} && exec 3<{node} 4<>{node} && cat /sys/dev/char/$(stat -c %Hr:%Lr {node})/dev"
    assert run(box, script, backend)["exit_code"] != 0
    audit = assert_same(box, script, backend, policy)["audit"]
    assert (audit["grants"]["devices"], audit["filesystem"]["state"]) == ([granted], "enforced")


@pytest.mark.parametrize(
    ("path", "reason"), [("/dev/made-up", "does not exist"), ("/dev/shm", "of its own"), ("/dev/pts", "of its own")]
)
def test_a_path_that_is_no_device_is_refused(box, path, reason):
    with pytest.raises(RpcError, match=f"filesystem.devices: {path} .*{reason}"):
        run(box, "true", policy={"filesystem": {"devices": [path]}})


def test_every_grant_shows_in_the_audit(box):
    assert {"grants", "relaxed"}.isdisjoint(box.run("true")["audit"])
    filesystem = {"read": ["/var/log"], "write": [str(box.scratch)], "devices": ["/dev/zero"]}
    process = {"nested": True, "ssh_agent": True}
    audit = box.run("true", policy={"filesystem": filesystem, "process": process})["audit"]
    assert audit["grants"] == {**filesystem, **process, "publish": []}
    keys = [f"filesystem.{key}" for key in filesystem] + [f"process.{key}" for key in process]
    assert sorted(phrase.split()[0] for phrase in audit["relaxed"]) == sorted(keys)
    assert any("ssh agent" in sentence for sentence in audit["wide_grants"])


@needs_ssh
@pytest.mark.parametrize(("kind", "advice"), [("ssh", "--ssh-agent"), ("openpgp", "--no-gpg-sign")])
def test_a_commit_that_cannot_be_signed_names_the_hidden_key(box, kind, advice):
    box.host("git init -q")
    settings = f"[commit]\ngpgSign\n[gpg]\nformat = {kind}\n[user]\nsigningKey = ~/.ssh/id.pub\n"
    fill(box, box.home, {".gitconfig": "[include]\npath = signing\n", "signing": settings, ".ssh/id.pub": "ssh-rsa A"})
    failed = box.run(argv=["git", "commit", "--allow-empty", "-m", "a"])
    assert [warning for warning in failed["warnings"] if advice in warning and "~/.ssh/id.pub" in warning]
    unsigned = box.run(argv=["git", "commit", "--allow-empty", "--no-gpg-sign", "-m", "a"])
    assert (unsigned["exit_code"], unsigned.get("warnings", [])) == (0, [])
