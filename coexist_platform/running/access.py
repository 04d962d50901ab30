"""Connection details of the embedded servers, for the user's own programs."""

from coexist_platform.embedded.credentials import USER, credentials_of
from coexist_platform.embedded.dagster import ui_address
from coexist_platform.embedded.server import Server
from coexist_platform.embedded.spark import spark_url
from coexist_platform.embedded.streaming import resolve_source
from coexist_platform.project.project import Project
from coexist_platform.project.settings import SourceSettings


def access_to(project: Project) -> dict[str, dict[str, str]]:
    """The address and credentials of each running server."""
    secrets = credentials_of(project)
    running = {server.name for server in Server.all_of(project) if server.address}
    servers = {"metrics": {"token": secrets.metrics}}
    if "dagster" in running:
        servers["dagster"] = {"url": ui_address(project), "token": secrets.dagster}
    if "spark" in running and not project.settings.spark.remote:
        servers["spark"] = {"url": spark_url(project) or ""}
    if "kafka" in running:
        source = resolve_source(project.with_source("", SourceSettings()), "")
        assert source.kafka is not None
        servers["kafka"] = {
            "bootstrap.servers": source.kafka.bootstrap_servers,
            **source.kafka.options,
        }
        if source.registry:
            servers["registry"] = {"url": source.registry.url, "token": secrets.registry}
        if source.connect:
            servers["connect"] = {
                "url": source.connect.url,
                "username": USER,
                "password": secrets.connect,
            }
    return servers
