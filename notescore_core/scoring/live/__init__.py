"""The grader that needs no training: it compares a note's phrases with an item's wording and with the marks so far."""
