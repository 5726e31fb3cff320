"""Tables: text, Parquet, JSON and workbooks."""
