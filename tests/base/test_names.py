import pytest

from lockgen.base.names import name_in


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("numpy", "numpy"),
        (" hdf5 1.14.* nompi*", "hdf5"),
        ("python_abi>=3.11", "python_abi"),
        ("ruamel.yaml==0.18", "ruamel.yaml"),
        ("libsigc++ ~=2.0", "libsigc++"),
        ("jax[cuda12]>=0.4", "jax"),
        ("PyQt; python_version < '3.12'", "pyqt"),
        ("conda-forge/linux-64::gcc_linux-64 >=13", "gcc_linux-64"),
        ('extra[when="other::base"]', "extra"),
        ("__glibc >=2.17", "__glibc"),
    ],
)
def test_the_name_is_taken_off_a_requirement_or_a_match_spec(text, name):
    assert name_in(text) == name
