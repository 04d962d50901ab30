"""How far a cluster's consumer groups have read a topic."""

from confluent_kafka import ConsumerGroupTopicPartitions, KafkaException
from confluent_kafka.admin import AclOperation, AdminClient  # type: ignore[attr-defined]


def sees_all_groups(admin: AdminClient, timeout: float) -> bool:
    """Without Describe on the cluster, Kafka lists only some groups, and does not say so."""
    answer = admin.describe_cluster(include_authorized_operations=True, request_timeout=timeout)
    return AclOperation.DESCRIBE in (answer.result().authorized_operations or ())


def group_offsets(admin: AdminClient, topic: str, timeout: float) -> dict[str, dict[int, int]]:
    """Each group that has committed an offset in the topic, or has a member that reads it."""
    listed = admin.list_consumer_groups(request_timeout=timeout).result()
    for error in listed.errors:
        raise KafkaException(error)
    if not (names := [group.group_id for group in listed.valid]):
        return {}
    described, found = admin.describe_consumer_groups(names, request_timeout=timeout), {}
    for name in names:
        asked = [ConsumerGroupTopicPartitions(name)]
        answer = admin.list_consumer_group_offsets(asked, request_timeout=timeout)[name].result()
        committed = [one for one in answer.topic_partitions if one.topic == topic]
        assignments = (member.assignment for member in described[name].result().members)
        assigned = (one.topic for its in assignments for one in its.topic_partitions)
        if committed or topic in assigned:
            found[name] = {one.partition: max(0, one.offset) for one in committed}
    return found
