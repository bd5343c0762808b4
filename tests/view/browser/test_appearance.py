import pytest
from playwright.sync_api import expect

from tests.view.browser.looking import open_first_run
from tests.view.samples import review_loop

# The relative luminance of each match's text, and of the backgrounds under it painted over each other.
LUMINANCES = """elements => elements.map(element => {
    const pixel = new OffscreenCanvas(1, 1).getContext("2d", {willReadFrequently: true});
    const painted = colour => {
        pixel.fillStyle = colour;
        pixel.fillRect(0, 0, 1, 1);
        const [r, g, b] = [...pixel.getImageData(0, 0, 1, 1).data].map(value => (value / 255) ** 2.2);
        return 0.2126 * r + 0.7152 * g + 0.0722 * b;
    };
    const under = each => {
        if (each.parentElement) under(each.parentElement);
        return painted(getComputedStyle(each).backgroundColor);
    };
    return [under(element), painted(getComputedStyle(element).color)];
})"""


def is_dark(page):
    ((background, _),) = page.locator("h1").evaluate_all(LUMINANCES)
    return background < 0.5


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_it_follows_the_systems_theme_with_text_that_can_be_read(tab, show, scheme):
    for accepted in (True, False, None):
        review_loop(accepted=accepted)
    tab.emulate_media(color_scheme=scheme)
    page = show()

    assert is_dark(page) == (scheme == "dark")
    for pair in page.locator("h1, th, td, a, .note, .pill, .badge").evaluate_all(LUMINANCES):
        assert (max(pair) + 0.05) / (min(pair) + 0.05) >= 4.5
    page.get_by_role("button", name="Switch to").click()
    assert is_dark(page) != (scheme == "dark")


def test_a_phone_never_scrolls_the_whole_page_sideways(tab, show):
    review_loop()
    review_loop(refusals=1, task="long" * 50)
    tab.set_viewport_size({"width": 375, "height": 700})
    page = show()

    assert page.evaluate("document.documentElement.scrollWidth") == 375
    open_first_run(page)
    assert page.evaluate("document.documentElement.scrollWidth") == 375


def test_two_runs_in_a_notebook_leave_it_and_each_other_alone(tab, tmp_path):
    outputs = [review_loop(refusals=refusals)._repr_html_() for refusals in (0, 1)]
    notebook = tmp_path / "notebook.html"
    notebook.write_text(f'<!doctype html><meta charset="utf-8"><h1>Notes</h1>{"".join(outputs)}', "utf-8")

    tab.goto(notebook.as_uri())

    for frame, attempts in zip(tab.locator("iframe").all(), (3, 5), strict=True):
        expect(frame.content_frame.locator(".bar")).to_have_count(attempts)
    expect(tab.locator("h1")).to_have_css("font-size", "32px")
    assert [frame.evaluate("origin") for frame in tab.main_frame.child_frames] == ["null", "null"]
