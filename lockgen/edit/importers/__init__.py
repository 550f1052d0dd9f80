"""Turning the files of other tools into a spec. Each reader fills a Draft, and says what it cannot carry."""
