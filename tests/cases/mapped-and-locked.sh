setup() { printf 'aaaa' >mapped; python3 -c 'import sqlite3; sqlite3.connect("db").execute("create table t (x)")'; }
act() {
    flock lock python3 -c '
import mmap, sqlite3
with open("mapped", "r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
    memory[1:3] = b"bb"
db = sqlite3.connect("db")
db.execute("pragma journal_mode = wal")
db.execute("insert into t values (7)")
db.commit()
db.close()'
}
