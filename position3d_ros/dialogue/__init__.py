"""This package turns an utterance into an answer: it acts on the request, asks back, and takes the reply."""
