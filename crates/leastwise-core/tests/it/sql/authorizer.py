"""Runs each query in a fresh in-memory database and prints the tables SQLite asked about."""

import json
import sqlite3
import sys

CHANGES = {sqlite3.SQLITE_INSERT, sqlite3.SQLITE_UPDATE, sqlite3.SQLITE_DELETE}


def touched(setup, query):
    database = sqlite3.connect(":memory:")
    database.executescript("ATTACH ':memory:' AS analytics;" + setup)
    listing = "SELECT name FROM pragma_table_list WHERE name NOT LIKE 'sqlite%'"
    tables = {name for (name,) in database.execute(listing)}
    reads, changes = set(), set()

    def authorize(action, first, second, schema, _source):
        # With no schema and no column, SQLite may mean a WITH name.
        if action == sqlite3.SQLITE_READ and (schema or second):
            reads.add(first)
        elif action in CHANGES:
            changes.add(first)
        elif action in (sqlite3.SQLITE_ALTER_TABLE, sqlite3.SQLITE_CREATE_INDEX):
            changes.add(second)
        return sqlite3.SQLITE_OK

    database.set_authorizer(authorize)
    try:
        database.executescript(query)
    except sqlite3.Error as error:
        sys.exit(f"{query}: {error}")
    return [sorted(reads & tables), sorted(changes & tables)]


given = json.load(sys.stdin)
json.dump([touched(given["setup"], query) for query in given["queries"]], sys.stdout)
