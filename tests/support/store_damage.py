"""Damaging a closed store's file, as a failing disk would."""

import sqlite3
from contextlib import closing

PAGE_SIZE = 4096


def zero_page(path, page_number):
    with path.open("r+b") as file:
        file.seek((page_number - 1) * PAGE_SIZE)
        file.write(bytes(PAGE_SIZE))


def zero_root_page(path, table):
    with closing(sqlite3.connect(path)) as connection:
        (page_number,) = connection.execute("SELECT rootpage FROM sqlite_schema WHERE name = ?", (table,)).fetchone()
    zero_page(path, page_number)


def flip_blob_bit(path, table, column, fraction=0.5):
    """Flip one bit in the last row's blob, `fraction` of the way through it."""
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        rowid, blob = connection.execute(f"SELECT rowid, {column} FROM {table} ORDER BY rowid DESC").fetchall()[0]
        damaged = bytearray(blob)
        damaged[int(fraction * (len(blob) - 1))] ^= 1
        connection.execute(f"UPDATE {table} SET {column} = ? WHERE rowid = ?", (bytes(damaged), rowid))
