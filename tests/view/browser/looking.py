"""What a person sees on the page."""


def column(page, section, name):
    headers = page.locator(f"#{section} th").all_text_contents()
    return page.locator(f"#{section} td:nth-child({headers.index(name) + 1})").all_text_contents()


def tile(page, name):
    return page.locator(".tile", has=page.get_by_text(name, exact=True)).locator(".figure").text_content()


def sort_by(page, section, name):
    page.locator(f"#{section} th").get_by_role("button", name=name).click()


def open_first_run(page):
    page.locator("#runs a").first.click()
    page.get_by_role("link", name="All runs").wait_for()


def tab_to(page, selector):
    for _ in range(80):
        page.keyboard.press("Tab")
        if page.evaluate("selector => document.activeElement.matches(selector)", selector):
            return
    raise AssertionError(f"the Tab key never reaches {selector}")
