"""Unpack Debian's packages and sources from this machine's own mirror, with no root and whatever its release."""

import shutil
import subprocess
from pathlib import Path

SUITE = "trixie"
KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


class Archive:
    """apt gets lists and settings of its own in `scratch`, so the machine's are neither read nor changed."""

    def __init__(self, scratch: Path, architecture: str = "amd64") -> None:
        mirror = self._mirror()
        self.downloads = scratch / "cache" / "archives"
        for folder in (scratch / "lists" / "partial", self.downloads / "partial", scratch / "none"):
            folder.mkdir(parents=True)
        (scratch / "status").touch()
        (scratch / "sources.list").write_text(
            "".join(f"{kind} [signed-by={KEYRING}] {mirror} {SUITE} main\n" for kind in ("deb", "deb-src"))
        )
        settings = {
            "Dir::State::Lists": scratch / "lists",
            "Dir::State::Status": scratch / "status",
            "Dir::Cache": scratch / "cache",
            "Dir::Etc::SourceList": scratch / "sources.list",
            "Dir::Etc::SourceParts": scratch / "none",
            "APT::Architecture": architecture,
            "APT::Architectures": architecture,
            "APT::Sandbox::User": "root",
            "Debug::NoLocking": "true",
        }
        self._options = [f"--option={name}={value}" for name, value in settings.items()]
        self._apt("update", "--error-on=any")

    @staticmethod
    def _mirror() -> str:
        if shutil.which("apt-get"):
            listing = ["apt-get", "indextargets", "--format", "$(REPO_URI)", "Origin: Debian", "Label: Debian"]
            if mirrors := subprocess.check_output(listing, text=True).split():
                return mirrors[0]
        raise SystemExit("building for another platform needs a Debian machine, on which `apt-get update` has run")

    def _apt(self, *arguments: str) -> None:
        command = ["apt-get", "--yes", "-qq", *self._options, *arguments]
        subprocess.run(command, cwd=self.downloads, stdout=subprocess.DEVNULL, check=True)

    def unpack_source(self, package: str, folder: Path) -> None:
        """It is the release of its makers, without Debian's patches."""
        self._apt("source", "--download-only", package)
        folder.mkdir()
        (release,) = self.downloads.glob(f"{package}_*.orig.tar.?z")
        subprocess.run(["tar", "--extract", "--strip-components=1", "--file", release], cwd=folder, check=True)

    def unpack(self, packages: list[str], root: Path) -> None:
        """All that they depend on comes too, down to the C library."""
        self._apt("install", "--download-only", "--no-install-recommends", *packages)
        for package in sorted(self.downloads.glob("*.deb")):
            subprocess.run(["dpkg-deb", "--extract", package, root], check=True)
