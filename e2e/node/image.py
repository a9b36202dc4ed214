"""Write a one-layer container image to standard output, in the format of `docker save`.

The same files give the same bytes, so an unchanged program keeps its image ID.
"""

import argparse
import hashlib
import io
import json
import re
import subprocess
import sys
import tarfile
from pathlib import Path, PurePosixPath


def libraries(program: str) -> list[str]:
    """The loader and shared libraries that a program needs: none if it is static."""
    listing = subprocess.run(["ldd", program], capture_output=True, text=True, check=False).stdout
    return re.findall(r"(?:=> |^\s+)(/.*) \(0x", listing, re.MULTILINE)


def add_file(archive: tarfile.TarFile, path: str, content: bytes, mode: int = 0o644) -> None:
    entry = tarfile.TarInfo(path)
    entry.size, entry.mode = len(content), mode
    archive.addfile(entry, io.BytesIO(content))


def build_layer(sources: dict[str, Path]) -> bytes:
    """`sources` maps absolute paths in the image to files on this machine."""
    folders = {str(parent) for path in sources for parent in PurePosixPath(path).parents} - {"/"}
    layer = io.BytesIO()
    with tarfile.open(fileobj=layer, mode="w") as archive:
        for folder in sorted(folders | {"/tmp"}):
            entry = tarfile.TarInfo(folder[1:])
            entry.type, entry.mode = tarfile.DIRTYPE, 0o1777 if folder == "/tmp" else 0o755
            archive.addfile(entry)
        for path, source in sorted(sources.items()):
            add_file(archive, path[1:], source.read_bytes(), 0o755 if source.stat().st_mode & 0o100 else 0o644)
    return layer.getvalue()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--name", action="append", required=True)
    parser.add_argument("--copy", nargs=2, action="append", default=[], metavar=("FILE_OR_FOLDER", "PATH"))
    parser.add_argument("--user", default="65532")
    parser.add_argument("program", help="the file that becomes the entry point, with the libraries that it needs")
    parser.add_argument("entrypoint", nargs="+", help="its path in the image, then its arguments")
    arguments = parser.parse_args()

    sources = {library: Path(library) for library in libraries(arguments.program)}
    sources[arguments.entrypoint[0]] = Path(arguments.program)
    for source, path in arguments.copy:
        if Path(source).is_dir():
            sources |= {f"{path}/{file.name}": file for file in Path(source).iterdir()}
        else:
            sources[path] = Path(source)

    layer = build_layer(sources)
    config = {
        "architecture": "amd64",
        "os": "linux",
        "config": {
            "Entrypoint": arguments.entrypoint,
            "User": arguments.user,
            "Env": ["PATH=/usr/local/bin:/usr/bin:/bin"],
        },
        "rootfs": {"type": "layers", "diff_ids": ["sha256:" + hashlib.sha256(layer).hexdigest()]},
    }
    manifest = [{"Config": "config.json", "RepoTags": arguments.name, "Layers": ["layer.tar"]}]
    with tarfile.open(fileobj=sys.stdout.buffer, mode="w|", bufsize=1 << 20) as image:
        add_file(image, "layer.tar", layer)
        add_file(image, "config.json", json.dumps(config).encode())
        add_file(image, "manifest.json", json.dumps(manifest).encode())


if __name__ == "__main__":
    main()
