from scripts import api_reference


def test_the_api_reference_matches_the_declarations():
    advice = "docs/api.md is stale. Run: .venv/bin/python scripts/api_reference.py"
    assert api_reference.PAGE.read_text() == api_reference.page(), advice
