"""Others' servers on the loopback, each with a directory, keys and settings of its own. They run as an ordinary user,
whom nss_wrapper gives the passwd entry that they insist on."""

import contextlib
import functools
import os
import shutil
import socket
import subprocess
import sysconfig
from pathlib import Path

import pytest

from harness import wait_for

NSS_WRAPPER = Path("/usr/lib", sysconfig.get_config_var("MULTIARCH") or "", "libnss_wrapper.so")
SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"


def need(*programs):
    for program in programs:
        if not shutil.which(program, path=SYSTEM_PATH):
            pytest.skip(f"{program} is not installed")


def server_program(pattern):
    """`./dev test` unpacks those that are not installed."""
    for root in filter(None, (os.environ.get("SANDBOXD_SERVERS"), "/")):
        if found := sorted(Path(root).glob(pattern)):
            return found[-1]
    pytest.skip(f"there is no /{pattern}; see SANDBOXD_SERVERS")


def passwd_entry(user, directory):
    """The variables that make `user` known as "tester", from files in `directory`."""
    if not NSS_WRAPPER.exists():
        pytest.skip("libnss-wrapper is not installed")
    (directory / "passwd").write_text(f"tester:x:{user.uid}:{user.gid}::{directory}:/bin/sh\n")
    (directory / "group").write_text(f"tester:x:{user.gid}:\n")
    return {
        "LD_PRELOAD": str(NSS_WRAPPER),
        "NSS_WRAPPER_PASSWD": str(directory / "passwd"),
        "NSS_WRAPPER_GROUP": str(directory / "group"),
    }


class Server:
    def __init__(self, site, cleanup):
        self.directory = site.new_directory("server", site.user)
        self.cleanup = cleanup
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self.port = listener.getsockname()[1]
        env = {"PATH": SYSTEM_PATH, "HOME": str(self.directory), **passwd_entry(site.user, self.directory)}
        self.options = {"env": env, "cwd": self.directory, **site.user.popen_arguments()}

    def shell(self, script):
        return subprocess.check_output(["sh", "-ec", script], text=True, **self.options)

    def start(self, *argv, is_ready=None):
        process = self.cleanup.enter_context(subprocess.Popen(list(map(str, argv)), **self.options))
        self.cleanup.callback(process.terminate)
        wait_for(lambda: process.poll() is not None or (is_ready or self.listens)(), timeout=60)
        assert process.poll() is None, f"{argv[0]} did not start"
        return self

    def listens(self):
        with contextlib.suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", self.port)):
            return True
        return False


def start_sshd(server):
    """Serves project.git, with one commit, to the keys in `authorized_keys`."""
    need("ssh", "ssh-keygen")
    sshd = server_program("usr/sbin/sshd")
    server.shell("""
        ssh-keygen -qt ed25519 -N '' -f host_key
        git init -qb main work; echo served >work/page; git -C work add page
        git -C work -c user.name=test -c user.email=test@example.invalid commit -qm first
        git clone -q --bare work project.git
    """)
    settings = {
        "ListenAddress": f"127.0.0.1:{server.port}",
        "HostKey": server.directory / "host_key",
        "AuthorizedKeysFile": server.directory / "authorized_keys",
        "AuthenticationMethods": "publickey",
        "PidFile": "none",
        "StrictModes": "no",
    }
    # Since 9.8 it has helpers, which it seeks where they would be installed.
    for setting, name in (("SshdSessionPath", "sshd-session"), ("SshdAuthPath", "sshd-auth")):
        if (helper := sshd.parents[1] / "lib/openssh" / name).exists():
            settings[setting] = helper
    return server.start(sshd, "-De", "-f", os.devnull, *(f"-o{key}={value}" for key, value in settings.items()))


def start_redis(server):
    need("redis-cli", "redis-check-rdb")
    # They are one program, which goes by its name. The package with the other name would start a service.
    server.shell('ln -s "$(command -v redis-check-rdb)" redis-server')
    server.start("./redis-server", "--bind", "127.0.0.1", "--port", server.port, "--save", "")
    server.shell(f"redis-cli -p {server.port} set page served")
    return server


def start_postgres(server):
    need("psql")
    programs = server_program("usr/lib/postgresql/*/bin/postgres").parent
    server.shell(f"{programs}/initdb --no-sync --auth trust data")
    argv = [programs / "postgres", "-D", "data", "-h", "127.0.0.1", "-p", server.port, "-k", "", "-F"]
    query = ["psql", "-h", "127.0.0.1", "-p", str(server.port), "-c", "", "postgres"]
    ask = functools.partial(subprocess.run, query, capture_output=True, **server.options)
    return server.start(*argv, is_ready=lambda: ask().returncode == 0)


def start_web(server):
    """Serves /page, and a Maven repository with one parent POM."""
    pom = server.directory / "test/parent/1/parent-1.pom"
    pom.parent.mkdir(parents=True)
    pom.write_text("""<project><modelVersion>4.0.0</modelVersion><packaging>pom</packaging>
        <groupId>test</groupId><artifactId>parent</artifactId><version>1</version>
        <properties><page>served</page></properties></project>""")
    (server.directory / "page").write_text("served")
    return server.start("/usr/bin/python3", "-m", "http.server", "--bind", "127.0.0.1", server.port)
