import pytest

SECRET = "hunter2"
URLS = [
    f"https://me:{SECRET}@example.org/simple",
    f"https://{SECRET}@example.org/simple",
    f"https://me:p@{SECRET}@example.org/simple",
    f"https://me:{SECRET}/x@example.org/simple",
    f"https://example.org/t/{SECRET}/simple",
    f"https://example.org/simple?access_token={SECRET}",
    "https://${USER}:${TOKEN}@example.org/simple",
]


@pytest.mark.parametrize("url", URLS)
def test_a_credential_reaches_neither_the_spec_nor_the_output(imported, monkeypatch, url):
    monkeypatch.setenv("TOKEN", SECRET)
    text = f"""
channels: ["{url}"]
variables: {{API_TOKEN: {SECRET}, DB: "host=a password={SECRET}", TOKENIZERS_PARALLELISM: "false"}}
dependencies:
- "{url}::a"
- pip: ["--extra-index-url {url}", "b @ git+{url}"]
"""
    result = imported({"environment.yml": text}, "--json")
    assert result.spec["channels"] == ["https://example.org/simple"]
    assert result.spec["indexes"] == ["https://example.org/simple", "pypi"]
    assert result.spec["env"] == {"TOKENIZERS_PARALLELISM": "false"}
    assert SECRET not in result.text + result.err
    assert "environment.yml:2: the credential in this URL was left out" in result.err


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("requirements.txt", f"a b {URLS[0]}\n-r {URLS[0]}\n--nonsense={URLS[0]}"),
        ("pixi.toml", f'[activation.env]\nTOKEN = "{SECRET}\n'),
        ("pixi.toml", f'[workspace]\nchannels = "{URLS[4]}"\n'),
        ("environment.yml", f"variables:\n  TOKEN: '{SECRET}\n"),
    ],
)
def test_an_error_shows_no_credential(imported, name, text):
    result = imported({name: text}, "--json")
    assert (result.code, SECRET in result.err) == (2, False), result.err


def test_text_stays_text(imported):
    value = "a\"\n[dependencies]\nb = '*'\\\x1b"
    escaped = r'"a\"\n[dependencies]\nb = ' + r"""'*'\\\e" """
    spec = imported({"odd\nname.yml": f"name: 'my env\"'\ndependencies: [a]\nvariables:\n  NOTE: {escaped}"}).spec
    assert (spec["name"], spec["env"], "dependencies" in spec) == ("my-env", {"NOTE": value}, False)


def test_no_code_runs(imported, bare_world):
    touch = "open('ran', 'w')"
    files = {
        "environment.yml": f"dependencies:\n- a  # [{touch}]\n- pip: [-e .]\n",
        "setup.py": f"{touch}\nsetup(name='mine')\n",
    }
    assert imported(files).spec["pypi-dependencies"] == {"mine": {"path": ".", "editable": True}}
    template = "requirements:\n  run:\n    - {{ cycler.__init__.__globals__.os.mkdir('ran') }}\n"
    assert "meta.yaml:3: this requirement was not carried over" in imported({"meta.yaml": template}, "--force").err
    assert not (bare_world.project / "ran").exists()


def test_a_spec_is_replaced_only_on_request(imported, bare_world):
    bare_world.spec_path.write_text("# mine")
    result = imported({"requirements.txt": "a"})
    assert (result.code, result.text, "--force" in result.err) == (2, "# mine", True)
    assert imported({"requirements.txt": "a"}, "--force", "--dry-run").text == "# mine"
    assert imported({"requirements.txt": "a"}, "--force").spec["pypi-dependencies"] == {"a": "*"}
    assert bare_world.run("import", "requirements.txt", "-o", "pyproject.toml", "--force").code == 2
