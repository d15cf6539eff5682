"""A conversation keeps the context of its last answer, which a reply or "it" refers to."""

import threading
from collections.abc import Hashable

from cachetools import TTLCache

from position3d_ros.models.context import Context
from position3d_ros.ros.node.parameters import Settings


class Conversations:
    """A context holds only in the source's epoch in which it was made, since its ids end with that epoch.

    The name None stands for no conversation. Any thread may call the methods.
    """

    def __init__(self, settings: Settings) -> None:
        self._settings, self._lock = settings, threading.Lock()
        self._contexts = TTLCache(settings.now.max_conversations, settings.now.max_conversation_age)

    def recall(self, name: Hashable, epoch: int) -> Context:
        with self._lock:
            return self._current().get((name, epoch), Context())

    def remember(self, name: Hashable, epoch: int, context: Context) -> None:
        """An empty context ends the conversation, so that it takes no other's place."""
        if name is None:
            return
        with self._lock:
            contexts = self._current()
            if context == Context():
                contexts.pop((name, epoch), None)
            else:
                contexts[name, epoch] = context

    def _current(self) -> TTLCache:
        """A cache's limits are fixed, so new limits need a new one."""
        now = self._settings.now
        if (self._contexts.maxsize, self._contexts.ttl) != (now.max_conversations, now.max_conversation_age):
            self._contexts = TTLCache(now.max_conversations, now.max_conversation_age)
        return self._contexts
