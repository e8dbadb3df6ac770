-- about: SQLite fills, indexes and joins in-memory tables
-- run: sqlite3 :memory: ".read $SRC"
CREATE TABLE orders(id INTEGER PRIMARY KEY, customer INTEGER, note TEXT, total INTEGER);
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 250000)
INSERT INTO orders SELECT i, i * 7919 % 5003, printf('note %x', i * 2654435761 % 1000003), i % 977 FROM n;
CREATE INDEX by_note ON orders(note);
CREATE INDEX by_customer ON orders(customer, total);
SELECT count(*), sum(t) FROM (SELECT customer, sum(total) AS t FROM orders GROUP BY customer);
SELECT count(*) FROM orders a JOIN orders b ON a.note = b.note WHERE a.total < 500;
SELECT length(group_concat(upper(note))) FROM orders;
