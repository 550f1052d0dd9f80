"""What counts as a secret."""

import pytest

from lockgen.base.secrets import is_secret_variable, redacted, secret_values, without_credentials


@pytest.mark.parametrize(
    ("name", "value", "is_secret"),
    [
        ("HF_TOKEN", "made-up", True),
        ("LOCKGEN_AUTH_EXAMPLE_ORG", "me:made-up", True),
        ("AWS_ACCESS_KEY_ID", "made-up", True),
        ("PGPASSWORD", "made-up", True),
        ("DATABASE", "postgres://me:made-up@db/lab", True),
        ("STORAGE", "Name=lab;AccountKey=made-up", True),
        ("HUB", "hf_" + "x" * 30, True),
        ("PATH", "/home/pat:/opt/keys:/usr/bin", False),
        ("PWD", "/home/me", False),
        ("MAX_TOKENS", "512", False),
        ("TOKENIZERS_PARALLELISM", "maybe", False),
        ("XLA_FLAGS", "--xla_dump_hlo_pass_re=.* --xla_dump_to=/tmp", False),
        ("GIT_AUTHOR_NAME", "Me", False),
    ],
)
def test_a_variable_is_judged_by_its_name_and_its_value(name, value, is_secret):
    assert is_secret_variable(name, value) == is_secret


@pytest.mark.parametrize(
    ("url", "clean"),
    [
        ("https://me:pw@example.org/a.whl", "https://example.org/a.whl"),
        ("https://example.org/t/abc/lab/noarch/a.conda", "https://example.org/lab/noarch/a.conda"),
        (
            "https://example.org/a.whl?X-Amz-Expires=9&X-Amz-Signature=abc#sha256=0",
            "https://example.org/a.whl#sha256=0",
        ),
        ("https://example.org/a.whl?download=1", None),
        ("git+ssh://git@example.org/a.git@v1", None),
    ],
)
def test_a_url_loses_only_its_credentials(url, clean):
    assert without_credentials(url) == (clean or url)


@pytest.mark.parametrize(
    ("line", "clean"),
    [
        ("ValueError: key hunter2 is wrong", "ValueError: key *** is wrong"),
        ("ValueError: 0123456789abcdef0123 is wrong", "ValueError: *** is wrong"),
        ("OSError: cannot reach https://me:pw@example.org/x", "OSError: cannot reach https://example.org/x"),
        ("Error: {'Authorization': 'Bearer abc'}", "Error: {'Authorization': 'Bearer ***'}"),
        ("KeyError: 'params'", None),
        ("ImportError: undefined symbol: _ZN3c104impl8GPUTrace13gpuTraceStateE", None),
        ("AttributeError: 'ConvGeneralDilated2D' has no jax_cuda12_plugin", None),
    ],
)
def test_an_error_loses_only_its_secrets(line, clean):
    assert redacted(line, secret_values({"LOCKGEN_AUTH_X": "me:hunter2", "USER": "key"})) == (clean or line)
