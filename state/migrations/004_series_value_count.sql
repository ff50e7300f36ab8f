-- The number of values stored for a series, without revisions. NULL for a series that predates this column: it is
-- already in use, and stays so.
ALTER TABLE series ADD COLUMN value_count INTEGER;
