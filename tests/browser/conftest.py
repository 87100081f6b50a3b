"""Pages that fail their test on a console error, a broken policy, or a request to anywhere else."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import pytest
from playwright.sync_api import Browser, BrowserContext, ConsoleMessage, Page, Route

NewPage = Callable[..., Page]

TELL_VIOLATIONS = """addEventListener("securitypolicyviolation", (event) =>
    console.error(`the policy's ${event.violatedDirective} refused ${event.blockedURI}`))"""


@dataclass
class Watch:
    """What a test's pages may do, and what they did that they may not."""

    allowed: list[str] = field(default_factory=lambda: ["file:", "data:", "blob:"])
    expected: list[str] = field(default_factory=list)
    complaints: list[str] = field(default_factory=list)

    def allow(self, origin: str) -> None:
        self.allowed.append(origin.rstrip("/") + "/")

    def expect(self, text: str) -> None:
        """Lets the complaints with this text pass."""
        self.expected.append(text)

    def attach(self, context: BrowserContext) -> None:
        def hear(message: ConsoleMessage) -> None:
            if message.type == "error":
                self.complaints.append(f"{message.text} ({message.location['url']})")

        def refuse(route: Route) -> None:
            self.complaints.append(f"a request to {route.request.url}")
            route.abort()

        context.add_init_script(TELL_VIOLATIONS)
        context.on("console", hear)
        context.on("weberror", lambda thrown: self.complaints.append(str(thrown.error)))
        context.route(lambda url: not url.startswith(tuple(self.allowed)), refuse)


@pytest.fixture
def watch() -> Iterator[Watch]:
    watch = Watch()
    yield watch
    assert [one for one in watch.complaints if not any(t in one for t in watch.expected)] == []


@pytest.fixture
def new_page(browser: Browser, watch: Watch) -> Iterator[NewPage]:
    """Opens a page that shares nothing with others. It takes the options of a browser context."""
    contexts: list[BrowserContext] = []

    def open_page(**options: Any) -> Page:
        options.setdefault("viewport", {"width": 1280, "height": 900})
        contexts.append(browser.new_context(**options))
        watch.attach(contexts[-1])
        return contexts[-1].new_page()

    yield open_page
    for context in contexts:
        context.close()


@pytest.fixture
def page(new_page: NewPage) -> Page:
    return new_page()
