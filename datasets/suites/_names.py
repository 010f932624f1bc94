"""Class names that several suites share."""

DIGITS = {digit: f'number "{digit}"' for digit in "0123456789"}  # as CLIP's authors wrote them
