"""A farm of a dozen targets and hundreds of models, as whoever is on call meets it."""

from reader import TOKEN, become

from . import farm, lists, logs, releases, rights


def check(page):
    known = farm.fill()
    become(page, TOKEN)
    releases.check(page, known)
    lists.check(page, known)
    logs.check(page, known)
    rights.check(page, known)
