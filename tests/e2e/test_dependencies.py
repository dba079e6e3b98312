"""What looks like a secret in an installed package is a sample; the user's own stay masked."""

import pytest

SAMPLES = [
    "node_modules/dependency/.env",
    "node_modules/dependency/.envrc",
    "node_modules/dependency/.github/workflows/ci.yml",
    "node_modules/@scope/name/test/server.key",
    "node_modules/.pnpm/a@1/node_modules/a/fixtures/.ssh/id_rsa",
    ".venv/lib/python3.12/site-packages/package/tests/credentials.json",
    "vendor/bundle/ruby/3.3.0/gems/dotenv-3/spec/.env",
    "vendor/github.com/owner/name/testdata/client.p12",
]
SECRETS = [
    ".env",
    "node_modules/.env",
    "node_modules/.cache/tool/.env",
    "node_modules/@scope/.env",
    "my_node_modules/a/.env",
    ".venv/.env",
    "vendor/acme/production.key",
    ".secrets/node_modules/a/token",
]


def fill(box, paths):
    for path in paths:
        box.write(path, f"KEY={path}\n")


@pytest.mark.parametrize("policy", ["agent", "supply-chain"])
@pytest.mark.parametrize("mode", ["overlay", "copy", "direct"])
def test_dependencies_can_be_removed(box, mode, policy):
    fill(box, [*SAMPLES, ".env"])
    result = box.run("rm -rf node_modules .venv vendor", mode=mode, policy={"preset": policy})
    assert (result["exit_code"], result["denials"]) == (0, [])
    if mode != "direct":
        box.call("workspace.apply", workspace=box.workspace)
    assert [path.name for path in box.source.iterdir()] == [".env"]


def test_a_dependency_can_be_reinstalled(box):
    fill(box, ["node_modules/a/test/.env"])
    script = "rm -rf node_modules; mkdir -p node_modules/a/test; echo NEW=1 >node_modules/a/test/.env"
    assert box.run(script, on_exit="apply")["denials"] == []
    assert (box.source / "node_modules/a/test/.env").read_text() == "NEW=1\n"


def test_the_users_secrets_stay_masked_and_survive(box):
    fill(box, [*SECRETS, "node_modules/a/named.key"])
    box.host("ln .env node_modules/a/.env")
    kept = [*SECRETS, "node_modules/a/named.key", "node_modules/a/.env"]
    result = box.run("grep -r KEY .; rm -rf ./* .[!.]*", policy={"masks": [{"pattern": "named.key"}]})
    assert result["stdout"] == ""
    box.call("workspace.apply", workspace=box.workspace)
    assert [path for path in kept if not (box.source / path).exists()] == []
