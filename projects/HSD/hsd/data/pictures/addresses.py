"""A stream's address, which shows nothing that may be secret."""

from __future__ import annotations

import re
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Address:
    """Cameras take passwords and tokens in the path and the query too, so its text is only the scheme and the host."""

    url: str = field(repr=False)

    @staticmethod
    def is_one(word: str) -> bool:
        return bool(re.match(r"\s*[A-Za-z][\w+.-]+://", word))

    @property
    def scheme(self) -> str:
        return self.url.partition("://")[0].strip().lower()

    def __str__(self) -> str:
        rest = self.url.partition("://")[2]
        credentials, _, rest = rest.rpartition("@")
        # With one of these before the @, there is no telling the host from a piece of a password.
        host = "..." if re.search(r"[/?#]", credentials) else re.split(r"[^\w.:\[\]-]", rest)[0]
        return f"{self.scheme}://{host}"
