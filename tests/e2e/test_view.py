"""What a command sees outside the source, on every backend that confines, and as policy.check_path tells it.

Each file that must be hidden holds MARK, and is shown to be readable without a sandbox.
"""

import os
import shlex
import socket

import pytest

from harness import wait_for
from harness.pairs import BEST_EFFORT, CONFINED, skip_unless_available

MARK = "made-up-secret"
KEY = f"-----BEGIN PRIVATE KEY-----\n{MARK}\n"
CONNECT = "python3 -ISc 'import socket, sys; socket.socket(socket.AF_UNIX).connect(sys.argv[1])'"


@pytest.fixture(params=CONFINED)
def backend(request, box):
    skip_unless_available(box, request.param)
    return request.param


def reading(**filesystem):
    return {**BEST_EFFORT, "filesystem": {key: [str(path) for path in paths] for key, paths in filesystem.items()}}


def fill(box, directory, files):
    """`files` maps names to contents, or is a list of names that hold MARK."""
    contents = files if isinstance(files, dict) else dict.fromkeys(files, MARK)
    return [str(box.write(directory / name, content)) for name, content in contents.items()]


def assert_view(box, backend, hidden, shown=(), policy=BEST_EFFORT, source=None):
    """Compares the host, a run and policy.check_path."""
    source = source or box.source
    paths = [*hidden, *shown]
    script = f'for path in {shlex.join(paths)}; do grep -qs . "$path" && echo "$path"; done; true'
    assert box.host(script, cwd=source).stdout.splitlines() == paths

    run = box.run(script, backend=backend, policy=policy, source=source)
    assert run["stdout"].splitlines() == list(shown)
    question = {"source": source, "policy": policy, "inherit_env": box.env}
    assert [path for path in paths if box.call("policy.check_path", path=path, **question)["allowed"]] == list(shown)
    return run


def evidence(run):
    return run["audit"]["filesystem"]["evidence"]


# A directory of PATH, and what its tool needs; both relative to the home.
TOOLS = {
    "the source's own venv": ("code/app/.venv/bin", []),
    "a sibling's venv": ("code/billing/.venv/bin", ["code/billing/.venv/pyvenv.cfg", "code/billing/.venv/lib/m.py"]),
    "a venv among the projects": ("code/venv/bin", ["code/venv/pyvenv.cfg", "code/venv/lib/m.py"]),
    "npm run, above": ("code/node_modules/.bin", ["code/node_modules/tool/index.js"]),
    "npm run, beside": ("code/billing/node_modules/.bin", ["code/billing/node_modules/tool/index.js"]),
    "a bin among the projects": ("code/bin", []),
    "a sibling's bin": ("code/billing/bin", []),
    "a sibling's build": ("code/billing/target/release", []),
    "a sibling itself": ("code/billing", []),
    "the directory of projects": ("code", []),
    "GOPATH": ("go/bin", ["go/pkg/mod/m/m.go"]),
    "a Go toolchain": ("sdk/go/bin", ["sdk/go/pkg/tool/link", "sdk/go/src/fmt/print.go"]),
}


@pytest.mark.parametrize("tool", TOOLS)
def test_a_tool_on_path_shows_its_own_tree_and_no_project(box, backend, tool):
    directory, needs = TOOLS[tool]
    source = box.caller.make_directory(box.home / "code/app")
    box.write(box.home / directory / "tool", "#!/bin/sh\necho works\n", mode=0o755)
    others = ["code/notes.txt", "code/billing/notes.txt", "code/billing/.env", "code/billing/src/main.c"]
    others += ["code/shop/lib/cart.rb", "go/src/project/main.go", "sdk/other/file"]
    box.env["PATH"] = f"{box.home / directory}:{box.home}/code/shop/node_modules/.bin:{box.env['PATH']}"

    assert_view(box, backend, fill(box, box.home, others), fill(box, box.home, needs), source=source)
    if backend != "landlock" or not directory.startswith("code/app/"):
        assert box.run("tool", source=source)["stdout"] == "works\n"


def test_a_tool_behind_links_runs(box, backend):
    box.write(box.home / "tools/node-20/bin/node", '#!/bin/sh\ncat "$(dirname "$(realpath "$0")")/../lib/x"\n', 0o755)
    box.write(box.home / "tools/node-20/lib/x", "works\n")
    box.host("cd; mkdir tools/bin; ln -s ../node-20/bin/node tools/bin; ln -s tools current")
    box.env["PATH"] = f"{box.home}/current/bin:{box.env['PATH']}"
    assert_view(box, backend, fill(box, box.home, ["tools/notes/private"]))
    assert box.run("node")["stdout"] == "works\n"


SECRET_SETTINGS = {
    ".env.local": MARK,
    ".config/agent/.env": MARK,
    ".dotfiles/ssh/id_rsa": MARK,
    ".local/share/a/b/c/d/e/f/deploy.pem": KEY,
    ".config/agent/identity": KEY,
    ".config/agent/login.json": f'{{"access_token": "{MARK}"}}',
    ".config/agent/state.json": f'{{"theme":"dark","user":{{"apiKey":"{MARK}"}}}}',
    ".config/cli/config.yml": f"host: example.invalid\noauth_token: {MARK}\n",
    ".config/cli/login.xml": f"<login><password>{MARK}</password></login>",
    ".config/cli/remote.ini": f"url = https://me:{MARK}@example.invalid/\n",
    ".config/cli/token": MARK,
    ".smbcredentials": MARK,
    ".config/cli/auth.json": MARK,
    ".cache/cli/session.json": f'{{"refresh_token": "{MARK}"}}',
    ".toolrc": f"api-key = {MARK}\n",
    ".zshenv": f"export SERVICE_TOKEN={MARK}\n",
    ".npmrc.bak": MARK,
    ".ssh.old/config": MARK,
    ".config/gh-backup/hosts.yml": MARK,
    ".docker/config.json~": MARK,
    ".bash_history.1": MARK,
    ".config/agent/.login.json.swp": f'b0VIM\0\0\0{{"access_token": "{MARK}"}}\0',
}
PLAIN_SETTINGS = {
    ".config/agent/settings.toml": "theme = dark\nmax_tokens = 100000\ntoken_file = /run/token\n# password = example\n",
    ".config/editor/keybindings.json": '[{"key": "ctrl+shift+p", "command": "palette"}]',
    ".config/git/work": "[user]\nsigningkey = 0123456789ABCDEF0123\n[credential]\nhelper = cache\n",
    ".cargo/config.toml": '[registry]\nglobal-credential-providers = ["cargo:token"]\n',
    ".bashrc": 'export GITHUB_TOKEN="$(gh auth token)"\nexport SSH_AUTH_SOCK=$XDG_RUNTIME_DIR/agent\n',
    ".config/agent/ca.pem": "-----BEGIN CERTIFICATE-----\n",
    ".config/agent/.env.example": "API_KEY=\n",
    ".cargo/registry/src/tls-1.0/tests/server.key": KEY,
    ".local/lib/python3.11/site-packages/m/test.pem": KEY,
}


@pytest.mark.parametrize("grant", ["nothing", "read", "write"])
def test_the_secrets_among_the_homes_settings_are_hidden(box, backend, grant):
    policy = BEST_EFFORT if grant == "nothing" else reading(**{grant: ["~"]})
    hidden, shown = fill(box, box.home, SECRET_SETTINGS), fill(box, box.home, PLAIN_SETTINGS)
    run = assert_view(box, backend, hidden, shown, policy)
    assert evidence(run)["secrets_found_outside_source"] == len(hidden)


def test_the_search_follows_the_host_between_runs(box, backend):
    (settings,) = fill(box, box.home, {".config/tool/settings.json": "{}"})
    assert_view(box, backend, [], [settings])

    box.write(settings, f'{{"token": "{MARK}"}}')
    new = fill(box, box.home, [".config/new/deep/.env"])
    assert_view(box, backend, [settings, *new])

    box.host("cd ~/.config; mv new ../moved; mkdir -p new/deep; echo {} >tool/settings.json")
    assert_view(box, backend, fill(box, box.home, [".config/new/deep/id_rsa"]), [settings])


def test_the_search_follows_the_host_without_watches(own_box):
    box = own_box(env={"SANDBOXD_TEST_MASK_WATCHES": "0"})
    (settings,) = fill(box, box.home, {".config/tool/settings.json": "{}"})
    assert_view(box, "native", [], [settings])
    box.write(settings, f'{{"token": "{MARK}"}}')
    assert_view(box, "native", [settings])


def test_a_search_that_reaches_a_limit_says_so_and_has_covered_the_top(own_box):
    box = own_box(env={"SANDBOXD_TEST_MASK_WATCHES": "0"})
    box.host(f"mkdir -p {box.scratch}/data/{{1..300}}")
    run = assert_view(box, "native", fill(box, box.scratch, ["top/.env"]), policy=reading(read=[box.scratch]))
    assert evidence(run)["searched_only_in_part"] == [str(box.scratch)]
    assert any("searched only in part" in warning for warning in run["warnings"])


def test_a_directory_that_cannot_be_searched_is_hidden(box, backend):
    hidden = fill(box, box.home, [".config/closed/.env"])
    (box.home / ".config/closed").chmod(0o100)
    assert_view(box, backend, hidden)


def test_git_keeps_its_identity_beside_a_token_with_a_warning(box, backend):
    box.write(box.home / ".gitconfig", f"[test]\nname = me\n[github]\ntoken = {MARK}\n")
    run = box.run("git config test.name", backend=backend, policy=BEST_EFFORT)
    assert run["stdout"] == "me\n"
    assert any(".gitconfig: holds a password or a token" in warning for warning in run["warnings"])


def test_a_read_path_gets_the_presets_masks_unless_it_names_the_file(box, backend):
    library = box.home / "code/library"
    secrets = {".env": MARK, "a/b/.env~": MARK, "a/.aws/config": MARK, "tls.pem": KEY, ".npmrc": f"_authToken={MARK}"}
    hidden = fill(box, library, secrets)
    shown = fill(box, library, {"main.c": "code", "ca.pem": "certificate", "named.key": KEY})
    assert_view(box, backend, hidden, shown, reading(read=[library, library / "named.key"]))


def test_naming_a_credential_store_shows_all_of_it(box, backend):
    shown = fill(box, box.home, [".ssh/id_rsa", ".config/gh/credentials.json"])
    assert_view(box, backend, fill(box, box.home, [".aws/config"]), shown, reading(read=["~/.ssh", "~/.config/gh"]))


def test_copies_of_the_sources_masked_files_are_masked(box, backend):
    copies = dict.fromkeys(["id_ed25519_work", "tls.pem.orig", "tls copy.pem"], KEY)
    copies |= {"prod.tfvars.json": f'{{"token": "{MARK}"}}', ".npmrc~": f"_authToken={MARK}"}
    names = [".env~", "#.env#", ".env.swp", "id_rsa.bak", ".id_rsa.swp", "id_rsa_old", "a.key.1", "a.key.~2~"]
    names += [".netrc-2024-05-01", "credentials (1).json", "credentials.old.json", ".ssh.bak/config", "notes.txt.bak~"]
    fill(box, box.source, {**copies, **dict.fromkeys(names, MARK)})
    shown = ["main.c~", "ca.pem.bak", "id_rsa.pub", "notes-2.txt", "old.txt"]
    fill(box, box.source, dict.fromkeys(shown, "plain"))
    policy = {**BEST_EFFORT, "masks": [{"pattern": "notes.txt", "mode": "hide"}]}
    assert_view(box, backend, [*copies, *names], shown, policy)


def test_a_credential_store_is_hidden_where_a_variable_has_moved_it(box, backend):
    box.env |= {
        "XDG_CONFIG_HOME": f"{box.home}/.xdg",
        "DOCKER_CONFIG": f"{box.home}/.containers",
        "KUBECONFIG": f"{box.home}/.cluster/one:{box.scratch}/two",
        "GNUPGHOME": f"{box.home}/.keys/",
        "AWS_SHARED_CREDENTIALS_FILE": "~/.cloud",
        "HISTFILE": "/dev/null",
        "NETRC": str(box.home),
    }
    stores = [".xdg/gh/hosts.yml", ".containers/config.json", ".cluster/one", ".keys/ring", ".cloud"]
    hidden = fill(box, box.home, stores) + fill(box, box.scratch, ["two"])
    shown = fill(box, box.home, [".xdg/tool", ".containers/other"])
    assert_view(box, backend, hidden, shown, reading(read=[box.scratch]))


def bind(path):
    server = socket.create_server(str(path), family=socket.AF_UNIX)
    path.chmod(0o777)
    return server


@pytest.mark.parametrize("place", ["data", "data/node_modules", ".config/tool"])
def test_a_socket_under_a_read_only_path_is_out_of_reach(box, backend, place):
    path = box.caller.make_directory(box.home / place) / "s"
    with bind(path):
        box.host(f"{CONNECT} {path}")
        run = box.run(f"{CONNECT} {path}", backend=backend, policy=reading(read=["~/data"]))
    assert (run["exit_code"], run["audit"]["filesystem"]["state"]) == (1, "enforced")


@pytest.mark.parametrize("place", ["data", ".config/tool"])
def test_a_fifo_under_a_read_only_path_is_out_of_reach(box, backend, place):
    path = box.caller.make_directory(box.home / place) / "fifo"
    box.host(f"mkfifo {path}")
    script = f"exec 3<>{path}; read -rt 0.1 -u 3; echo $REPLY; echo written >&3"
    with open(os.open(path, os.O_RDWR | os.O_NONBLOCK), "r+b", buffering=0) as fifo:
        fifo.write(b"waiting\n")
        for attempt in (script, f"read -rt 0.1 <{path}; echo $REPLY"):
            assert "waiting" not in box.run(attempt, backend=backend, policy=reading(read=["~/data"]))["stdout"]
        assert (box.host(script).stdout, fifo.read(99)) == ("waiting\n", b"written\n")


def test_a_socket_that_is_bound_during_a_run_is_out_of_reach_or_the_audit_names_its_place(box, backend):
    path = box.scratch / "s"
    script = f"read -r; {CONNECT} {path}"
    params = {"backend": backend, "policy": reading(read=[box.scratch]), "open_stdin": True, "detach": True}
    started = box.run(script, **params)["run"]
    with bind(path):
        box.call("run.input", run=started, data="\n")
        run = box.call("run.wait", run=started)
        box.host(script)
    assert (run["exit_code"] == 0) == (evidence(run).get("new_sockets_reachable_under") == [str(box.scratch)])


@pytest.mark.parametrize("abi", ["2", "99"])
def test_a_new_socket_costs_a_shell_its_jobs_only_where_nothing_else_closes_it(own_box, abi):
    box = own_box(env={"SANDBOXD_TEST_LANDLOCK_ABI": abi})
    is_open = "new_sockets_reachable_under" in evidence(box.run("true", policy=reading(read=[box.scratch])))
    shell = box.call("shell.open", workspace=box.workspace, inherit_env=box.env)["shell"]
    box.call("shell.exec", shell=shell, command="sleep 600 &")
    with bind(box.scratch / "s"):
        run = box.call("shell.exec", shell=shell, command=f"jobs -p; {CONNECT} {box.scratch}/s")
    assert (run["exit_code"], run["stdout"] == "") == (1, is_open)


def test_a_shell_loses_sight_of_what_has_become_a_secret(box, backend):
    params = {"backend": backend, "policy": reading(read=[box.scratch]), "inherit_env": box.env}
    places = [box.home / ".config/tool", box.scratch]
    fill(box, places[0], {"settings.json": "{}"})
    workspace = box.call("workspace.create", source=box.source, name="default", **params)["workspace"]
    shell = box.call("shell.open", workspace=workspace, inherit_env=box.env)["shell"]
    script = f"grep -rhs {MARK} {shlex.join(map(str, places))}; echo $kept"
    box.call("shell.exec", shell=shell, command=f"kept=yes; {script}")

    token = f'{{"token": "{MARK}"}}'
    for change in (
        f"echo '{token}' >{places[0]}/settings.json",
        f"cd {box.scratch}; echo {MARK} >new; mv new .env",
    ) * 2:
        box.host(change)
        assert MARK in box.host(script).stdout
        assert box.call("shell.exec", shell=shell, command=script)["stdout"] == "yes\n"


@pytest.mark.parametrize("backend", ["native", "bwrap"], indirect=True)
def test_a_run_that_joins_does_not_see_a_newer_secret(box, backend):
    fill(box, box.home, {".config/tool/settings": "plain"})
    policy = reading(read=[box.scratch])
    box.run("ls -R ~/.config; touch /tmp/held; sleep 600", backend=backend, policy=policy, detach=True)
    wait_for(lambda: box.run("[ -e /tmp/held ]")["exit_code"] == 0)
    hidden = fill(box, box.home, [".config/tool/.env"]) + fill(box, box.scratch, ["id_rsa"])
    assert_view(box, backend, hidden, policy=policy)


def test_a_credential_store_that_is_made_during_a_run_is_hidden(box, backend):
    script = f"read -r; cat {box.home}/.netrc"
    started = box.run(script, backend=backend, policy=BEST_EFFORT, open_stdin=True, detach=True)["run"]
    fill(box, box.home, [".netrc"])
    box.call("run.input", run=started, data="\n")
    assert (box.call("run.wait", run=started)["stdout"], box.host(script).stdout) == ("", MARK)


def test_a_run_with_another_path_leaves_a_live_run_its_tool(box):
    box.write(box.home / "sdk/bin/tool", "#!/bin/sh\necho works\n", mode=0o755)
    env = {**box.env, "PATH": f"{box.home}/sdk/bin:{box.env['PATH']}"}
    started = box.run("read -r; tool", inherit_env=env, open_stdin=True, detach=True)["run"]
    box.run("true")
    box.call("run.input", run=started, data="\n")
    assert box.call("run.wait", run=started)["stdout"] == "works\n"


def test_a_wide_grant_shows_in_the_audit_and_in_the_summary(box, backend):
    narrow = box.run("true", backend=backend, policy=reading(write=[box.scratch], read=["~"]), name=None)
    assert narrow["audit"]["wide_grants"] == [f"{box.home}, the whole home, is readable"]
    assert evidence(narrow)["writes_reach_host_under"] == [str(box.scratch)]

    policy = box.write(box.scratch / "policy.json", '{"filesystem": {"write": ["~"]}}')
    options = ["--backend", backend, "--require", "process=preferred"]
    summary = box.sbxctl("run", *options, "--policy", policy, "--", "true").stderr
    assert f"wide grant: {box.home}, the whole home, is writable" in summary


def test_a_weak_policy_that_an_earlier_run_left_shows_in_the_audit_and_in_the_summary(box):
    box.write(".env", MARK)
    assert "weaker" not in box.sbxctl("run", "--", "true").stderr
    assert "weaker" not in box.sbxctl("run", "--policy", "none", "--", "true").stderr

    later = box.sbxctl("run", "--", "cat", ".env")
    assert later.stdout == MARK
    assert "weaker than the default: preset none" in later.stderr
    assert "the host's network is open" in box.run("true")["audit"]["relaxed"]

    box.sbxctl(*shlex.split(later.stderr.split("hint: 'sbxctl ")[1].split("'")[0]))
    run = box.run("cat .env")
    assert (run["stdout"], "relaxed" in run["audit"]) == ("", False)
