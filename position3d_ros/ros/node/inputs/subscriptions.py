"""A subscription here takes on the message type and the QoS that its publishers offer."""

from collections.abc import Callable
from typing import Any

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.subscription import Subscription

_HAS_MESSAGE_INFO = hasattr(Subscription, "CallbackType")  # Humble gives a callback only the message


class MatchedSubscription:
    """A reliable subscriber hears no best-effort publisher, and a best-effort one loses large messages.

    `topics` is one name, or several with `|` between, of which it reads the first that has a publisher. `kinds` are the
    types that it can read. `sequence_number` is how many messages the last one's publisher had sent with it.
    """

    def __init__(self, node: Node, kinds: tuple[type, ...], topics: str, receive: Callable[[Any], None]) -> None:
        self._node, self._kinds, self._names, self._receive = node, kinds, topics.split("|"), receive
        self._subscribe(self._names[0], kinds[0], reliable=True, latched=False)

    def match(self) -> None:
        """Subscribe again if the publishers now offer another topic, type or QoS."""
        for name in (self._name, *self._names):
            if offers := self._node.get_publishers_info_by_topic(self._node.resolve_topic_name(name)):
                break
        else:
            self.sequence_number = 0
            return
        offered = {offer.topic_type.rpartition("/")[2] for offer in offers}
        wanted = (
            name,
            next((kind for kind in self._kinds if kind.__name__ in offered), self._kind),
            all(offer.qos_profile.reliability == ReliabilityPolicy.RELIABLE for offer in offers),
            all(offer.qos_profile.durability == DurabilityPolicy.TRANSIENT_LOCAL for offer in offers),
        )
        if wanted != (self._name, self._kind, self.reliable, self.latched):
            self.close()
            self._subscribe(*wanted)

    def close(self) -> None:
        self._node.destroy_subscription(self._subscription)

    def _subscribe(self, name: str, kind: type, reliable: bool, latched: bool) -> None:
        self._name, self._kind, self.reliable, self.latched, self.sequence_number = name, kind, reliable, latched, 0
        qos = QoSProfile(
            depth=1,
            reliability=ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT,
            durability=DurabilityPolicy.TRANSIENT_LOCAL if latched else DurabilityPolicy.VOLATILE,
        )
        callback = self._on_message if _HAS_MESSAGE_INFO else lambda message: self._on_message(message, {})
        self._subscription = self._node.create_subscription(kind, name, callback, qos)
        self.topic: str = self._subscription.topic_name

    def _on_message(self, message: Any, info: dict) -> None:
        """Where the middleware does not number the messages, those that arrive are counted."""
        self.sequence_number = info.get("publication_sequence_number") or self.sequence_number + 1
        self._receive(message)


def published_topics(node: Node, kind: str) -> list[str]:
    """Return the topics that have a publisher of a type, such as "PointCloud2", except a grounding node's own."""
    return sorted(
        topic
        for topic, kinds in node.get_topic_names_and_types()
        if f"sensor_msgs/msg/{kind}" in kinds
        and not topic.endswith(("/object_cloud", "/scene_cloud"))
        and node.count_publishers(topic)
    )
