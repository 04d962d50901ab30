"""People with SSH keys of their own, and a project that lists them."""

import subprocess

from coexist_platform.core.signature import signed
from coexist_platform.project.agent_drafts import with_drafts
from coexist_platform.project.loader import load_project
from coexist_platform.project.signers import signer_line
from coexist_platform.proposals.approving import approve, chosen_proposals
from coexist_platform.proposals.project_changes import chosen_changes


class Person:
    def __init__(self, folder, name):
        folder.mkdir(parents=True, exist_ok=True)
        self.name, self.key = name, str(folder / f"{name} key")
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", self.key], check=True)
        self.line = signer_line(name, self.key)

    def signing(self, reason=""):
        return signed(self.name, reason, self.key)

    @property
    def options(self):
        return "--by", self.name, "--key", self.key

    def approve(self, site):
        """As `approve --all` does."""
        project, _ = with_drafts(load_project(site.root, to_review=True))
        return approve(
            project, chosen_proposals(project, None), self.signing(), chosen_changes(project, None)
        )


def list_signers(site, *people, two=""):
    text = "".join(person.line for person in people) + f"# two signers: {two}\n" * bool(two)
    (site.root / "assets" / "signers").write_text(text)
