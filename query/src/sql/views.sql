-- Blocks are grouped by stack first, so that each stack's line is looked up once.
CREATE VIEW allocations_by_site AS
SELECT site_function(stack) AS function, site_file(stack) AS file, site_line(stack) AS line, pool,
       sum(blocks) AS blocks, sum(bytes) AS bytes
FROM (SELECT allocated_stack AS stack, pool, count(*) AS blocks, sum(size) AS bytes FROM blocks GROUP BY 1, 2)
GROUP BY 1, 2, 3, 4 ORDER BY 6 DESC;

CREATE VIEW live_by_site AS
SELECT site_function(stack) AS function, site_file(stack) AS file, site_line(stack) AS line, pool,
       sum(blocks) AS blocks, sum(bytes) AS bytes
FROM (SELECT allocated_stack AS stack, pool, count(*) AS blocks, sum(size) AS bytes FROM blocks
      WHERE freed_at IS NULL GROUP BY 1, 2)
GROUP BY 1, 2, 3, 4 ORDER BY 6 DESC;

CREATE VIEW live_by_type AS
SELECT type, count(*) AS blocks, sum(size) AS bytes FROM blocks WHERE freed_at IS NULL GROUP BY 1 ORDER BY 3 DESC;
