"""Writes a release's tarball, and a Homebrew formula that installs it: dist.py VERSION FOLDER.

The tarball's bytes depend only on the files and on one time: SOURCE_DATE_EPOCH, the last commit's,
or in an unpacked tarball that tarball's. The formula names the tarball by DIST_URL, or else by its
path on this machine.
"""

import gzip
import hashlib
import io
import os
import subprocess
import sys
import tarfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def git(*arguments: str) -> str:
    done = subprocess.run(["git", *arguments], cwd=ROOT, stdout=subprocess.PIPE, check=True)
    return os.fsdecode(done.stdout)


def source_files() -> list[str]:
    if (ROOT / ".git").exists():
        return [name for name in git("ls-files", "-z").split("\0") if (ROOT / name).is_file()]
    ignored = {line.strip("/") for line in (ROOT / ".gitignore").read_text().splitlines()}
    names = []
    for folder, subfolders, files in os.walk(ROOT):
        subfolders[:] = set(subfolders) - ignored
        names += [Path(folder, file).relative_to(ROOT).as_posix() for file in files]
    return names


def source_time() -> int:
    if "SOURCE_DATE_EPOCH" in os.environ:
        return int(os.environ["SOURCE_DATE_EPOCH"])
    if (ROOT / ".git").exists():
        return int(git("log", "-1", "--format=%ct"))
    return int((ROOT / "Makefile").stat().st_mtime)


def pack(top: str) -> bytes:
    time = source_time()
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w", format=tarfile.PAX_FORMAT) as archive:
        for name in sorted(source_files()):
            contents = (ROOT / name).read_bytes()
            entry = tarfile.TarInfo(f"{top}/{name}")
            entry.size, entry.mtime = len(contents), time
            entry.mode = 0o755 if (ROOT / name).stat().st_mode & 0o100 else 0o644
            archive.addfile(entry, io.BytesIO(contents))
    return gzip.compress(packed.getvalue(), compresslevel=6, mtime=0)


def formula(version: str, url: str, tarball: bytes) -> bytes:
    text = Path(__file__).with_name("anec.rb.in").read_text()
    for special in '\\"#':
        url = url.replace(special, "\\" + special)
    digest = hashlib.sha256(tarball).hexdigest()
    for key, value in {"VERSION": version, "SHA256": digest, "URL": url}.items():
        text = text.replace(f"@{key}@", value)
    return text.encode()


def write(path: Path, contents: bytes) -> None:
    unfinished = path.with_name(path.name + ".new")
    unfinished.write_bytes(contents)
    unfinished.replace(path)
    print(path)


def main(version: str, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"anec-{version}.tar.gz"
    tarball = pack(f"anec-{version}")
    write(path, tarball)
    url = os.environ.get("DIST_URL") or path.resolve().as_uri()
    write(folder / "anec.rb", formula(version, url, tarball))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
