"""Files of every kind: atomic writes, locks and hashes; tables, folders, pictures and videos."""
