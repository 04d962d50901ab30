"""S3A settings and credentials for the embedded Spark."""

from coexist_platform.io.settings import StorageSettings

_CREDENTIALS = "software.amazon.awssdk.auth.credentials.DefaultCredentialsProvider"


def s3a_settings(storage: StorageSettings) -> dict[str, str]:
    settings = {
        "endpoint.region": storage.region,
        "aws.credentials.provider": _CREDENTIALS,
        # By default uploads wait in files, where an erasure would not find them.
        "fast.upload.buffer": "array",
        "fast.upload.active.blocks": "2",
        # By default a dead store is tried for minutes, with the table's lock held.
        "attempts.maximum": "2",
        "retry.limit": "3",
    }
    if storage.endpoint:
        settings |= {"endpoint": storage.endpoint, "path.style.access": "true"}
    return {f"spark.hadoop.fs.s3a.{name}": value for name, value in settings.items()}


def s3a_environment(storage: StorageSettings) -> dict[str, str]:
    """Pass keys in the environment, since any local user can read a process's arguments."""
    if not (storage.access_key and storage.secret_key):
        return {}
    return {
        "AWS_ACCESS_KEY_ID": storage.access_key,
        "AWS_SECRET_ACCESS_KEY": storage.secret_key.get_secret_value(),
        "AWS_SESSION_TOKEN": "",
    }
