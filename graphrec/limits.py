"""The most that graphrec takes. Indices are 32 bits wide."""

MAX_ID_LENGTH = 2048
