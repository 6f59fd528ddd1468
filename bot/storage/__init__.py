"""The data access layer: all SQL, and no policy. schema.sql defines the tables.

Most functions take a `connection` that is already in a transaction.
"""
