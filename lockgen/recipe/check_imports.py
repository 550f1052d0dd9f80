"""This script is a generated recipe's test. It imports a distribution's extension modules, or else its packages.

Usage: python check_imports.py DISTRIBUTION [--compiled]
"""

import importlib
import importlib.metadata
import sys

_BINARY_MARKS = (b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe")


def main(distribution: str, *flags: str) -> None:
    """Import the modules. With `--compiled`, also fail if the distribution has no compiled code."""
    extensions, packages, has_binary = [], [], False
    for file in importlib.metadata.files(distribution) or ():
        parts = [*file.parts[:-1], file.name.partition(".")[0]]
        if "test" in parts or "tests" in parts:
            continue  # A package's own tests may need more than it requires.
        if file.suffix == ".py" and parts[1:] in ([], ["__init__"]):
            packages.append(parts[0])
        elif file.suffix in (".so", ".dylib") or "bin" in parts:
            data = file.read_binary()
            has_binary = has_binary or data.startswith(_BINARY_MARKS)
            # A plain shared library has the same suffix, but no entry point for Python.
            if file.suffix == ".so" and f"PyInit_{parts[-1]}".encode() in data:
                extensions.append(".".join(parts))
    # Some packages fall back to pure Python without a word when compiling fails.
    if "--compiled" in flags and not has_binary:
        sys.exit(f"error: {distribution} was built without its compiled code")
    for module in extensions or packages:
        print("import", module, flush=True)
        importlib.import_module(module)


if __name__ == "__main__":
    main(*sys.argv[1:])
