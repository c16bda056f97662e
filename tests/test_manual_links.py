"""Every link in the manual, and every page that the code names, leads somewhere."""

import re

from tests.support.processes import ROOT

README = ROOT / "README.md"
PAGES = sorted((ROOT / "docs").glob("*.md"))


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)


def links(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        yield (page.parent / path).resolve() if path else page, anchor


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_to_files_and_headings():
    broken = [
        f"{page.name}: {target.name}#{anchor}"
        for page in (README, *PAGES)
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


def test_the_readme_lists_every_page():
    listed = re.findall(r"docs/(\w+\.md)", README.read_text().split("## Manual")[1])
    assert set(listed) == {page.name for page in PAGES}


def test_the_pages_that_code_and_units_name_exist():
    files = [*ROOT.glob("collector/**/*.py"), *ROOT.glob("config/*.*"), *ROOT.glob("systemd/**/*.*")]
    named = {name for file in files for name in re.findall(r"docs/(\w+\.md)", file.read_text())}
    assert "protocol.md" in named
    assert named <= {page.name for page in PAGES}
