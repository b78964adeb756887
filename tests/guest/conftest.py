"""Starts the guests ahead of the tests that read them."""
import guest_machine


def pytest_collection_finish(session):
    # A few failed tests need only a few of their modules' boots, which then start on demand.
    if session.config.getoption("lf", False) or session.config.getoption("collectonly"):
        return
    for module in dict.fromkeys(item.module for item in session.items):
        if module.__name__.startswith("test_guest_"):
            for boot in getattr(module, "BOOTS", {}).values():
                boot.start()


def pytest_sessionfinish():
    guest_machine.cancel_boots()
