"""Real clients that are told of no proxy, against real servers that the tests start on the loopback; a real ssh agent;
and real bubblewrap inside. Names come from a table that replaces the resolver, so nothing here asks the outside."""

import contextlib
import select
import socket

import pytest
from real_servers import Server, need, passwd_entry, start_postgres, start_redis, start_sshd, start_web

from harness import wait_for

HOSTS = {"SANDBOXD_TEST_HOSTS": "app.test=127.0.0.1,neighbour.test=127.0.0.1"}
NO_PROXY_SETTING = "unset $(env | grep -i '^[^=]*=.*proxy\\|^[^=]*proxy' | cut -d= -f1)"
CHILD_POM = """<project><modelVersion>4.0.0</modelVersion><artifactId>child</artifactId><packaging>pom</packaging>
    <parent><groupId>test</groupId><artifactId>parent</artifactId><version>1</version><relativePath/></parent>
    <name>${page}</name></project>"""
MAVEN_SETTINGS = """<settings><mirrors><mirror><id>only</id><mirrorOf>*</mirrorOf>
    <url>http://${env.HOST}:${env.PORT}</url></mirror></mirrors></settings>"""


def server_fixture(start):
    @pytest.fixture(scope="module")
    def fixture(site):
        with contextlib.ExitStack() as cleanup:
            yield start(Server(site, cleanup))

    return fixture


sshd = server_fixture(start_sshd)
redis = server_fixture(start_redis)
postgres = server_fixture(start_postgres)
web = server_fixture(start_web)


def allowing(server, **more):
    """A name that leads to the loopback needs that address too."""
    hosts = [f"app.test:{server.port}", f"127.0.0.1:{server.port}"]
    return {"network": {"mode": "allowlist", "allow": hosts}, **more}


def check_reach(box, server, script, env=None):
    """The script asks $HOST at $PORT, and prints "served" if it is."""

    def ask(host, port, **params):
        variables = {**(env or {}), "HOST": host, "PORT": str(port)}
        run = box.run(f"{NO_PROXY_SETTING}; {script}", env=variables, policy=allowing(server), **params)
        denials = [denial for denial in run["denials"] if denial["kind"] == "host"]
        return run["exit_code"] == 0 and "served" in run["stdout"], denials, run

    served, _, run = ask("app.test", server.port)
    assert (served, run["denials"]) == (True, []), run["stdout"] + run["stderr"]

    with socket.create_server(("127.0.0.1", 0)) as next_door:
        port = next_door.getsockname()[1]
        served, denials, run = ask("app.test", port, timeout_ms=60_000)
        assert (served, [denial["target"] for denial in denials]) == (False, [f"app.test:{port}"]), run["stderr"]
        assert select.select([next_door], [], [], 0)[0] == []

    # The same server under another name, so that nothing but the policy is in the way.
    served, denials, run = ask("neighbour.test", server.port)
    assert (served, [denial["target"] for denial in denials]) == (False, ["neighbour.test"]), run["stderr"]
    option, rule = denials[0]["allow"].split()
    assert (option, ask("neighbour.test", server.port, allow_net=[rule])[0]) == ("--allow-net", True)


def make_ssh_user(box, sshd, key):
    """Makes a key that the server accepts. Returns the variables with which git's ssh knows the user and the server."""
    entry = passwd_entry(box.caller, box.source)
    box.caller.make_directory(key.parent)
    box.host(f"ssh-keygen -qt ed25519 -N '' -f {key}", env={**box.env, **entry})
    (sshd.directory / "authorized_keys").write_text(key.with_suffix(".pub").read_text())
    box.write("known", "* " + (sshd.directory / "host_key.pub").read_text())
    return {**entry, "GIT_SSH_COMMAND": f"ssh -o BatchMode=yes -o UserKnownHostsFile={box.source}/known"}


def test_git_over_ssh(own_box, setting, sshd):
    box = own_box(setting, env=HOSTS)
    env = make_ssh_user(box, sshd, box.scratch / "key")
    # As a variable, since the sandbox masks a key's file.
    env["KEY"] = (box.scratch / "key").read_text()
    script = """cd "$(mktemp -d)"; (umask 077; echo "$KEY" >key); GIT_SSH_COMMAND+=" -i $PWD/key"
        git clone -q "ssh://$HOST:$PORT/~/project.git" && cat project/page"""
    check_reach(box, sshd, script, env)


def test_nodes_fetch(own_box, setting, web):
    need("node")
    script = """node -e "fetch('http://$HOST:$PORT/page').then((reply) => reply.text()).then(console.log)" """
    check_reach(own_box(setting, env=HOSTS), web, script)


def test_redis_cli(own_box, setting, redis):
    check_reach(own_box(setting, env=HOSTS), redis, "redis-cli -h $HOST -p $PORT get page")


def test_psql(own_box, postgres):
    script = """psql -h $HOST -p $PORT -U tester -Atc "select 'served'" postgres"""
    check_reach(own_box(env=HOSTS), postgres, script)


def test_maven(own_box, web):
    """`validate` needs the parent POM and no plugin, and prints the name that it inherits."""
    need("mvn")
    box = own_box(env=HOSTS)
    box.write("pom.xml", CHILD_POM)
    box.write("mirror.xml", MAVEN_SETTINGS)
    script = 'mvn -B -gs mirror.xml -s mirror.xml -Dmaven.repo.local="$(mktemp -d)" validate'
    check_reach(box, web, script, {"MAVEN_OPTS": "-XX:TieredStopAtLevel=1 -Xshare:auto"})


def start_agent(box, key, env):
    need("ssh-agent", "ssh-add")
    box.env["SSH_AUTH_SOCK"] = str(agent_socket := box.scratch / "agent")
    box.popen(["ssh-agent", "-D", "-a", agent_socket])
    wait_for(agent_socket.exists)
    box.host(f"ssh-add -q {key}", env={**box.env, **env})


def test_a_signed_commit_is_pushed_with_the_agents_key(own_box, setting, sshd):
    box = own_box(setting, env=HOSTS)
    key = box.home / ".ssh/id_ed25519"
    env = make_ssh_user(box, sshd, key)
    start_agent(box, key, env)
    box.host(f"""git init -qb {setting}; git config --global gpg.format ssh; git config --global commit.gpgsign true
        git config --global user.signingkey {key}.pub""")
    commit = "git commit -qm signed --allow-empty"
    push = f"git push -q ssh://app.test:{sshd.port}/~/project.git HEAD"
    granted = allowing(sshd, process={"ssh_agent": True})

    assert box.run(commit, env=env, policy=allowing(sshd))["exit_code"] != 0
    run = box.run(f"{commit} && ! cat {key}", env=env, policy=granted)
    assert run["exit_code"] == 0, run["stderr"]
    assert "Permission denied (publickey)" in box.run(push, env=env, policy=allowing(sshd))["stderr"]
    run = box.run(push, env=env, policy=granted)
    assert run["exit_code"] == 0, run["stderr"]

    (sshd.directory / "signers").write_text("test@example.invalid " + key.with_suffix(".pub").read_text())
    verdict = f"git -C project.git -c gpg.ssh.allowedSignersFile=../signers log -1 --format='%G? %s' {setting}"
    assert sshd.shell(verdict) == "G signed\n"


def test_a_command_cannot_change_what_the_agent_holds(each):
    need("ssh-keygen")
    env = passwd_entry(each.caller, each.source)
    each.host(f"ssh-keygen -qt ed25519 -N '' -f {each.scratch}/key", env={**each.env, **env})
    start_agent(each, each.scratch / "key", env)
    held = each.host("ssh-add -L").stdout

    def inside(script):
        return each.run(script, env=env, policy={"process": {"ssh_agent": True}})

    assert inside("ssh-add -L")["stdout"] == held
    assert inside("ssh-keygen -qt ed25519 -N '' -f /tmp/new && ! ssh-add /tmp/new")["exit_code"] == 0
    assert inside("ssh-add -L >/tmp/held.pub && ! ssh-add -d /tmp/held.pub")["exit_code"] == 0
    assert inside("ssh-add -D")["exit_code"] == 1
    assert each.host("ssh-add -L").stdout == held
    assert each.host("ssh-add -D; ssh-add -L", check=False).stdout != held


@pytest.mark.parametrize("where", ["user", "rootless"])
def test_bubblewrap_works_inside_with_nested(own_box, where):
    need("bwrap")
    box = own_box(where)
    box.write(".env", "TOKEN=secret\n")
    script = """bwrap --unshare-all --ro-bind / / --proc /proc --dev /dev --tmpfs /tmp --bind "$PWD" "$PWD" \
        sh -c 'echo $$; touch made; cat .env'"""
    assert box.run(script)["exit_code"] != 0
    run = box.run(script, policy={"process": {"nested": True}})
    assert (run["stdout"].split()[:1], run["summary"]["added"]) == (["2"], 1), run["stderr"]
    assert "TOKEN=secret" not in run["stdout"]
    assert not (box.source / "made").exists()
