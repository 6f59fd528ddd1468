"""Contract tests for the interfaces that users, scripts and existing databases depend on.

The tests never write the files in `expected/`. Edit one only to change an interface on purpose.
"""
