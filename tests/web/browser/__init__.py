"""The page in headless Chromium. As a package they share one browser, which is gone before other tests run."""
