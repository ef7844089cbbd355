"""The analyses in words, tables and figures."""
