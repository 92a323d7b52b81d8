"""Find the tables in the rows of a worksheet or a CSV file, and render each row as a record."""
