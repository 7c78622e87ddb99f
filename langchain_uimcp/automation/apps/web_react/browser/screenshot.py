"""Takes a picture of a tab, with the passwords that were typed into it painted over."""

import base64

from playwright.async_api import Locator

from langchain_uimcp.automation.apps.model import Outcome
from langchain_uimcp.automation.apps.web_react.browser.page_changes import quoted
from langchain_uimcp.automation.apps.web_react.browser.tab import Tab
from langchain_uimcp.errors import ActionError
from langchain_uimcp.schema.walk import Json

_MAX_PIXELS = 7000  # providers refuse an image with a side of over 8,000


async def screenshot(tab: Tab, arguments: Json) -> Outcome:
    page, is_full = tab.page, bool(arguments.get("full"))
    image = await page.screenshot(
        full_page=is_full,
        clip={"x": 0, "y": 0, "width": _MAX_PIXELS, "height": _MAX_PIXELS},
        mask=await _showing_secrets(tab),
        scale="css",
    )
    if arguments.get("save"):
        try:
            tab.downloads.save("screenshot.png", image)
        except OSError as error:
            raise ActionError(f"Cannot save it: {error.strerror}. Check the setting 'downloads'.") from None
    width, height = int.from_bytes(image[16:20]), int.from_bytes(image[20:24])
    screen = tab.router.screen(page.url)
    cut = "; the page goes on past it" if _MAX_PIXELS in (width, height) else ""
    block = {"type": "image", "base64": base64.b64encode(image).decode(), "mime_type": "image/png"}
    text = f"screenshot of {quoted(screen)}, {width} by {height}{cut}"
    return Outcome(text, {"screen": screen}, screen, media=(block,))


async def _showing_secrets(tab: Tab) -> list[Locator]:
    found: list[Locator] = []
    if not tab.secrets.spellings:
        return found
    for frame in (tab.page.main_frame, *(each.frame for each in await tab.frames())):
        found += map(frame.get_by_text, tab.secrets.spellings)
        fields = frame.locator("input:not([type=password]), textarea")
        values = await fields.evaluate_all("(fields) => fields.map((field) => field.value)")
        found += (fields.nth(index) for index, value in enumerate(values) if tab.hide(value) != value)
    return found
