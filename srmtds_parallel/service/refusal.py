"""Why a request is turned away. A refused request has changed nothing."""

from http import HTTPStatus


class Refusal(Exception):
    def __init__(self, message: str, status: HTTPStatus = HTTPStatus.BAD_REQUEST) -> None:
        super().__init__(message)
        self.status = status


def too_large(message: str) -> Refusal:
    return Refusal(message, HTTPStatus.REQUEST_ENTITY_TOO_LARGE)


def not_now(message: str) -> Refusal:
    """A refusal of a request that may succeed later."""
    return Refusal(message, HTTPStatus.TOO_MANY_REQUESTS)


class BadRow(Refusal):
    def __init__(self, row: int, cause: str, status: HTTPStatus = HTTPStatus.BAD_REQUEST) -> None:
        super().__init__(f"row {row + 1} (index {row}): {cause}", status)
        self.row, self.cause = row, cause
