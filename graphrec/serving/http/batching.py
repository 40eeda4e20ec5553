"""Answering concurrent requests in one batch, which costs little more than answering one."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

Question = TypeVar("Question")
Answer = TypeVar("Answer")

MAX_BATCH = 64


class Batcher(Generic[Question, Answer]):
    """Groups the requests that arrive on the event loop, and calls `answer` on each group.

    There is no batching delay: a batch is whatever came in while the last one was being answered,
    up to `MAX_BATCH` requests.
    """

    def __init__(self, answer: Callable[[Sequence[Question]], Sequence[Answer]]) -> None:
        self.answer = answer
        self.waiting: list[tuple[Question, asyncio.Future[Answer]]] = []

    def ask(self, question: Question) -> "asyncio.Future[Answer]":
        loop = asyncio.get_running_loop()
        if not self.waiting:
            loop.call_soon(self._flush)
        self.waiting.append((question, future := loop.create_future()))
        return future

    def _flush(self) -> None:
        batch, self.waiting = self.waiting[:MAX_BATCH], self.waiting[MAX_BATCH:]
        if self.waiting:
            asyncio.get_running_loop().call_soon(self._flush)
        if batch := [each for each in batch if not each[1].cancelled()]:
            self._answer_batch(batch)

    def _answer_batch(self, batch: "list[tuple[Question, asyncio.Future[Answer]]]") -> None:
        """Answer a batch and resolve its futures. If that fails, retry each request alone."""
        try:
            answers = self.answer([question for question, _ in batch])
        except Exception as error:
            if len(batch) == 1:
                return batch[0][1].set_exception(error)
            for each in batch:  # so that only the request at fault fails
                self._answer_batch([each])
            return None
        for (_, future), answer in zip(batch, answers, strict=True):
            future.set_result(answer)
        return None
